#include "analysis/row_details.h"

#include <map>

#include "model/ip_role.h"

namespace addrtop {
namespace {

CodePlace unnamed_place(const Sample& sample) {
  const bool has_process = has(sample, AT_HAS_PID) && !has(sample, AT_IN_KERNEL);
  return {.pid = has_process ? std::optional<u64>(sample.pid) : std::nullopt, .ip = sample.ip};
}

void rank_instructions(std::vector<InstructionRow>& rows, SortBy sort, std::size_t top) {
  std::ranges::stable_sort(rows, {}, [](const InstructionRow& row) { return row.place.key(); });
  std::vector<InstructionRow> merged;
  double total = 0;
  for (const InstructionRow& row : rows) {
    total += row.tally.measure(sort);
    if (merged.empty() || merged.back().place.key() != row.place.key()) {
      merged.push_back(row);
    } else {
      merged.back().tally += row.tally;
      // A timer's samples at one ip may be accesses, and also have come from an unknown place.
      if (!row.place.accessed.member.empty()) merged.back().place.accessed = row.place.accessed;
    }
  }
  for (InstructionRow& row : merged) row.share = share_of(row.tally.measure(sort), total);
  std::ranges::stable_sort(merged, std::greater(), &InstructionRow::share);
  keep_first(merged, top);
  rows = std::move(merged);
}

std::vector<MemberRow> rank_members(std::span<const InstructionRow> instructions, SortBy sort) {
  std::map<Accessed, std::vector<InstructionRow>> parts;
  Tally whole;
  for (const InstructionRow& instruction : instructions) {
    parts[instruction.place.accessed].push_back(instruction);
    whole += instruction.tally;
  }
  std::vector<MemberRow> members;
  for (auto& [accessed, code] : parts) {
    Tally tally;
    for (const InstructionRow& instruction : code) tally += instruction.tally;
    rank_instructions(code, sort, 1);
    members.push_back({code[0].place, tally, share_of(tally.measure(sort), whole.measure(sort))});
  }
  std::ranges::stable_sort(members, std::greater(), &MemberRow::share);
  return members;
}

}  // namespace

CodePlace place_of(const Sample& sample, const ProcessTable& processes) {
  CodePlace place = unnamed_place(sample);
  place.function = text_of(Field::function, sample, processes);
  place.srcline = text_of(Field::srcline, sample, processes);
  const AccessName access = processes.access_of(sample);
  if (access.type) place.accessed.type = processes.names().text(*access.type);
  if (access.member) place.accessed.member = processes.names().text(*access.member);
  place.accessed.untyped = access.untyped;
  const Mapping* mapping = place.pid ? processes.mapping_at(sample.pid, sample.ip) : nullptr;
  if (mapping != nullptr && processes.names().text(mapping->name).starts_with('/')) {
    place.binary = processes.names().text(mapping->name);
    place.file_offset = mapping->file_offset + (sample.ip - mapping->start);
  }
  return place;
}

void InstructionRanking::add(u32 group, u32 run, const Sample& sample) {
  if (!has(sample, AT_HAS_IP)) return;
  const u64 pid = has(sample, AT_IN_KERNEL) ? kernel_pid : sample.pid;
  const auto obstacle = obstacle_to_type(sample);
  const u64 role = ip_role(sample) | (obstacle ? static_cast<u64>(*obstacle) : 0);
  if (std::exchange(run_, run) != run) {
    sampled_ = KeyIndex(4);
    row_of_sampled_.clear();
  }
  const std::array<u64, 4> key{group, pid, sample.ip, role};
  const std::size_t index = sampled_.index_of(key.data());
  if (index == row_of_sampled_.size()) row_of_sampled_.push_back(row_for(group, sample, role));
  rows_[row_of_sampled_[index]].tally.add(sample);
}

u32 InstructionRanking::row_for(u32 group, const Sample& sample, u64 role) {
  CodePlace place = processes_ != nullptr ? place_of(sample, *processes_) : unnamed_place(sample);
  place.run = run_;
  // The pool holds each name once, so its address stands for it.
  const auto word_of = [](std::string_view name) {
    return u64{reinterpret_cast<std::uintptr_t>(name.data())};
  };
  const bool is_in_binary = !place.binary.empty();
  const bool is_named_in_kernel = has(sample, AT_IN_KERNEL) && !place.function.empty();
  const u64 process = u64{run_} << 32 | place.pid.value_or(kernel_pid);
  const u64 reason = place.accessed.untyped ? bit_of(*place.accessed.untyped) : 0;
  const std::array<u64, 7> key{u64{group},
                               word_of(place.binary),
                               is_in_binary || is_named_in_kernel ? 0 : process,
                               is_in_binary ? place.file_offset : place.ip,
                               word_of(place.function),
                               word_of(place.accessed.member),
                               reason << 32 | role};
  const std::size_t row = places_.index_of(key.data());
  if (row == rows_.size()) {
    rows_.push_back(
        {.place = place,
         .recovery = at_recovery_of(&sample),
         .has_named_object = processes_ != nullptr && has_named_object(sample, *processes_)});
  }
  return static_cast<u32>(row);
}

std::vector<InstructionRanking::Hottest> InstructionRanking::hottest(std::span<const u32> groups,
                                                                     SortBy sort,
                                                                     std::size_t top) const {
  std::vector<Hottest> all;
  for (std::vector<InstructionRow>& code : places_.gather(groups, rows_)) {
    std::vector<MemberRow> members = rank_members(code, sort);
    rank_instructions(code, sort, top);
    all.push_back({std::move(code), std::move(members)});
  }
  return all;
}

}  // namespace addrtop
