#include "analysis/diff_names.h"

#include <fmt/format.h>

#include "model/text.h"

namespace addrtop {
namespace {

// A binary with less of the names spoils only rows as small as itself.
constexpr double least_spoiling_share = 0.01;

// Whether `other` has another build of the gap's binary, which lacks nothing of the kind.
bool is_filled_in(const NameGap& gap, const NameSources& run, const NameSources& other) {
  const std::string_view file = file_name_of(gap.path);
  const auto ours = run.builds.find(file);
  const auto theirs = other.builds.find(file);
  return ours != run.builds.end() && theirs != other.builds.end() &&
         ours->second != theirs->second &&
         std::ranges::none_of(other.gaps, [&](const NameGap& each) {
           return each.kind <= gap.kind && file_name_of(each.path) == file;
         });
}

}  // namespace

double NameSources::unnamed_share() const {
  double share = 0;
  for (const NameGap& gap : gaps) share += gap.kind == NameGap::Kind::binary ? gap.share : 0;
  return share;
}

std::string why_names_differ(const NameSources& run, const NameSources& other) {
  const bool lacks_binaries = run.unnamed_share() >= least_spoiling_share;
  for (const NameGap& gap : run.gaps) {
    if (gap.kind == NameGap::Kind::binary) {
      if (lacks_binaries)
        return fmt::format("cannot be named: the build of {} that it sampled is gone", gap.path);
    } else if (gap.share >= least_spoiling_share && is_filled_in(gap, run, other)) {
      return fmt::format("cannot be named as the other side is: its build of {} has no {}",
                         gap.path,
                         gap.kind == NameGap::Kind::symbols ? "symbols" : "debug information");
    }
  }
  return {};
}

void ShiftingNames::add(const NameSources& run) {
  for (const auto& [file, ids] : run.builds) {
    if (builds_.try_emplace(file, ids).first->second != ids) rebuilt_.insert(file);
  }
}

std::string ShiftingNames::steady(std::string_view name) const {
  if (name.starts_with("[stack:")) return "[stack:?]";
  const std::size_t plus = name.rfind("+0x");
  if (plus == std::string_view::npos) return std::string(name);
  // An allocation's site has its place in parentheses, or after a colon.
  const std::string_view before = name.substr(0, plus);
  const std::string_view place = before.substr(before.find_last_of("(:") + 1);
  const bool is_generated = starts_with_any(name, {"[", "/"}) && !builds_.contains(before);
  if (!is_generated && !rebuilt_.contains(before) && !rebuilt_.contains(place))
    return std::string(name);
  return fmt::format("{}+?{}", before, name.ends_with(')') ? ")" : "");
}

std::string ShiftingNames::without_line(std::string_view name) const {
  if (rebuilt_.empty()) return {};
  const std::string_view to_line = name.substr(0, name.size() - (name.ends_with(')') ? 1 : 0));
  const std::size_t colon = to_line.find_last_not_of("0123456789");
  if (colon == std::string_view::npos || colon + 1 == to_line.size() || name[colon] != ':')
    return {};
  return std::string(name.substr(0, colon + 1));
}

}  // namespace addrtop
