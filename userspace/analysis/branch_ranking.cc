#include "analysis/branch_ranking.h"

#include "model/branch.h"

namespace addrtop {

void BranchRanking::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    for_each_branch(*sample, [&](const Branch& branch) {
      // Hardware leaves the entries that it has not filled yet at zero.
      if (branch.from == 0 && branch.to == 0) return;
      const bool kernels_own = is_kernel_address(branch.from) && is_kernel_address(branch.to);
      const auto pid =
          has(*sample, AT_HAS_PID) && !kernels_own ? std::optional<u64>(sample->pid) : std::nullopt;
      // After an exec, the same addresses are other code.
      const Mapping* code =
          processes_.mapping_at(sample->pid, branch.from != 0 ? branch.from : branch.to);
      const u64 file = code != nullptr && !kernels_own ? code->name : ~u64{0};
      const std::array key{pid.value_or(~u64{0}), branch.from, branch.to, file};
      const std::size_t index = index_.index_of(key.data());
      if (index == rows_.size()) {
        const auto [from, to] = name_ends(branch, *sample, processes_);
        rows_.push_back({pid, from, to});
      }
      BranchRow& row = rows_[index];
      ++row.count;
      row.weight += sample->period;
      if (branch.mispredicted)
        row.mispredicted = row.mispredicted.value_or(0) + (*branch.mispredicted ? 1 : 0);
      if (branch.cycles) {
        row.cycles = row.cycles.value_or(0) + *branch.cycles;
        ++row.timed;
      }
    });
  }
  Stage::on_samples(batch);
}

std::vector<BranchRow> BranchRanking::rows(SortBy sort, std::size_t top) const {
  const auto measure = [sort](const BranchRow& row) {
    const auto weight = static_cast<double>(row.weight);
    if (sort == SortBy::samples) return weight;
    return static_cast<double>(row.cycles.value_or(0)) * weight / static_cast<double>(row.count);
  };
  double total = 0;
  for (const BranchRow& row : rows_) total += measure(row);
  std::vector<BranchRow> ranked = rows_;
  for (BranchRow& row : ranked) row.share = share_of(measure(row), total);
  std::ranges::sort(ranked, {}, [](const BranchRow& row) {
    return std::tuple{-row.share, row.pid, row.from.address, row.to.address};
  });
  keep_first(ranked, top);
  return ranked;
}

}  // namespace addrtop
