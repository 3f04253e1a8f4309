#include "analysis/layout/code_sites.h"

#include <fmt/format.h>

#include "analysis/row_details.h"
#include "model/ip_role.h"
#include "model/text.h"
#include "symbols/binary_names.h"

#include "model/error.h"

namespace addrtop {

u32 CodeSites::add(u32 run, const Sample& sample) {
  if (!has(sample, AT_HAS_IP)) return no_site;
  const auto obstacle = obstacle_to_type(sample);
  const u64 role = ip_role(sample) | (obstacle ? static_cast<u64>(*obstacle) : 0);
  const std::array key{processes_.generation(), u64{run} << 32 | sample.pid, sample.ip, role};
  Recent& recent = recent_[at_mix(key[1] ^ role << 48, sample.ip) % recent_.size()];
  if (recent.site == no_site || recent.key != key) recent = {key, find_site(run, sample, role)};
  AccessCounts& counts = sites_[recent.site].counts;
  counts.tally.add(sample);
  if ((sample.op & AT_OP_LOAD) != 0) counts.reads += count_of(sample);
  if ((sample.op & AT_OP_STORE) != 0) counts.writes += count_of(sample);
  return recent.site;
}

u32 CodeSites::find_site(u32 run, const Sample& sample, u64 role) {
  const bool has_process = has(sample, AT_HAS_PID) && !is_kernel_address(sample.ip);
  PlaceInBinary in_binary =
      has_process ? processes_.place_in_binary(sample.pid, sample.ip) : PlaceInBinary{};
  std::array<u64, 4> key{reinterpret_cast<std::uintptr_t>(in_binary.binary.get()),
                         in_binary.file_offset, role, 0};
  if (!in_binary.binary)
    key = {0, sample.ip, role, u64{run} << 32 | (has_process ? sample.pid : 0)};
  // The ranks of a job share their node's kernel, whose sites would otherwise multiply with them.
  if (const auto function = has_process ? std::nullopt : processes_.name(Field::function, sample))
    key = {1, sample.ip, role, *function};
  const auto site = static_cast<u32>(index_.index_of(key.data()));
  if (site < sites_.size()) return site;
  CodeSite& added = sites_.emplace_back(CodeSite{std::move(in_binary), place_of(sample, processes_),
                                                 ip_role(sample) == AT_IP_FOLLOWS});
  if (const auto& [binary, offset] = added.in_binary; binary && !obstacle_to_type(sample))
    added.in_record = binary->access_at(offset, ip_role(sample)).place;
  return site;
}

bool tells_instructions(const RunInfo& info, const ReportRequest& request) {
  return !info.aggregated || info.aggregated->can_answer(Field::member, request.grouping);
}

void require_instructions(const RunInfo& info, const ReportRequest& request,
                          std::string_view flag) {
  if (tells_instructions(info, request)) return;
  throw usage_error(fmt::format("these are counts by {}, and {} needs their instructions",
                                join_names(info.aggregated->keys), flag),
                    "record again without --by, or with --by member");
}

bool goes_by(std::string_view name, std::string_view asked) {
  const auto without_spaces = [](std::string_view text) {
    std::string packed(text);
    std::erase(packed, ' ');
    return packed;
  };
  const std::string wanted = without_spaces(asked);
  const std::string whole = without_spaces(name);
  // A Go method has its receiver in parentheses, as in "main.(*Book).add".
  for (std::size_t end = 0; end != std::string::npos;) {
    end = whole.find_first_of("<([", end + 1);
    const std::string_view part = std::string_view(whole).substr(0, end);
    if (part.ends_with(wanted)) {
      const std::string_view scope = part.substr(0, part.size() - wanted.size());
      const bool is_argument = std::ranges::count(scope, '<') != std::ranges::count(scope, '>') ||
                               std::ranges::count(scope, '(') != std::ranges::count(scope, ')');
      const bool begins_part =
          scope.empty() || std::string_view(":./").find(scope.back()) != std::string::npos;
      if (begins_part && !is_argument) return true;
    }
  }
  return false;
}

std::string list_hottest(std::span<const std::string_view> names) {
  constexpr std::size_t most_listed = 5;
  return fmt::format("{}", fmt::join(names.first(std::min(most_listed, names.size())), ", "));
}

}  // namespace addrtop
