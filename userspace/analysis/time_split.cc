#include "analysis/time_split.h"

namespace addrtop {

void TimeSplit::begin(const RunInfo& info, u32 run) {
  run_ = run;
  if (info.is_user_mode_only) tells_modes_ = false;
  run_keeps_addresses_ =
      !info.aggregated || (info.aggregated->table_settings(AT_WAYS).flag_mask & AT_HAS_ADDR) != 0;
}

void TimeSplit::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    const u32 recovery = at_recovery_of(sample);
    const bool in_kernel = has(*sample, AT_IN_KERNEL) || at_is_of_kernel(recovery);
    const bool has_address = has(*sample, AT_HAS_ADDR) || at_is_recovered(recovery);
    if (recovery == 0) {
      tells_addresses_ = tells_addresses_ && run_keeps_addresses_;
      tells_modes_ = tells_modes_ && has(*sample, AT_HAS_IP);
    }
    by_recovery_[recovery].add(*sample);
    (in_kernel ? kernel_ : user_).add(*sample);
    (has_address ? with_address_ : without_address_).add(*sample);
    if (in_kernel) {
      add_kernel_function(*sample);
    } else if (!has_address) {
      unaddressed_.add(0, run_, *sample);
    }
  }
}

void TimeSplit::add_kernel_function(const Sample& sample) {
  if (processes_ == nullptr || !has(sample, AT_HAS_IP)) return;
  const std::optional<u64> function = processes_->name(Field::function, sample);
  const std::optional<u64> caller = processes_->name(Field::caller, sample);
  const std::array key{function.value_or(~u64{0}), caller.value_or(~u64{0})};
  const std::size_t index = kernel_index_.index_of(key.data());
  if (index == kernel_rows_.size()) {
    const NamePool& names = processes_->names();
    kernel_rows_.push_back(
        {function ? names.text(*function) : "", caller ? names.text(*caller) : ""});
  }
  kernel_rows_[index].tally.add(sample);
}

TimeReport TimeSplit::report(std::size_t top) const {
  TimeReport report;
  (report.all += user_) += kernel_;
  if (tells_modes_) {
    report.user = user_;
    report.kernel = kernel_;
  }
  if (tells_addresses_) {
    report.with_address = with_address_;
    report.without_address = without_address_;
    report.unaddressed = unaddressed_.hottest(std::array{0U}, SortBy::samples, top).front().code;
    for (InstructionRow& row : report.unaddressed) row.share = report.share(row.tally);
  }
  if (by_recovery_[0].samples == 0) {
    Tally less_certain;
    for (u32 recovery = 1; recovery < AT_RECOVERY_COUNT; ++recovery) {
      const Tally& tally = by_recovery_[recovery];
      if (at_is_less_certain(recovery)) less_certain += tally;
      if (!at_is_recovered(recovery) && tally.samples != 0)
        report.reasons.emplace_back(recovery, tally);
    }
    report.less_certain = less_certain;
    std::ranges::stable_sort(report.reasons, std::greater(),
                             [](const auto& reason) { return reason.second.weight; });
  }
  report.kernel_functions = kernel_rows_;
  std::ranges::sort(report.kernel_functions, {}, [](const KernelRow& row) {
    return std::tuple{~row.tally.weight, row.function, row.caller};
  });
  keep_first(report.kernel_functions, top);
  return report;
}

}  // namespace addrtop
