#include "analysis/instruction_ranking.h"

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
    }
  }
  for (InstructionRow& row : merged) row.share = share_of(row.tally.measure(sort), total);
  std::ranges::stable_sort(merged, std::greater(), &InstructionRow::share);
  keep_first(merged, top);
  rows = std::move(merged);
}

}  // namespace

CodePlace place_of(const Sample& sample, const ProcessTable& processes) {
  CodePlace place = unnamed_place(sample);
  place.function = text_of(Field::function, sample, processes);
  place.srcline = text_of(Field::srcline, sample, processes);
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
  const std::array<u64, 3> key{group, u64{run} << 32 | pid, sample.ip};
  const std::size_t index = index_.index_of(key.data());
  if (index == rows_.size()) {
    rows_.push_back(
        {.place = processes_ != nullptr ? place_of(sample, *processes_) : unnamed_place(sample),
         .recovery = at_recovery_of(&sample)});
    rows_.back().place.run = run;
  }
  rows_[index].tally.add(sample);
}

std::vector<std::vector<InstructionRow>> InstructionRanking::hottest(std::span<const u32> groups,
                                                                     SortBy sort,
                                                                     std::size_t top) const {
  auto lists = index_.gather(groups, rows_);
  for (std::vector<InstructionRow>& list : lists) rank_instructions(list, sort, top);
  return lists;
}

}  // namespace addrtop
