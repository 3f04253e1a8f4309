#pragma once

#include "analysis/row_details.h"
#include "model/sink.h"

namespace addrtop {

// Splits timer samples by mode and by what became of their address, and ranks those without one.
class TimeSplit final : public Sink {
 public:
  // Without `processes`, which must be kept at the time of each batch, nothing gets a name.
  explicit TimeSplit(const ProcessTable* processes)
      : processes_(processes), unaddressed_(processes) {}

  // Begins a run; `run` numbers the distinct files.
  void begin(const RunInfo& info, u32 run);
  void on_samples(SampleBatch batch) override;

  [[nodiscard]] TimeReport report(std::size_t top) const;

 private:
  void add_kernel_function(const Sample& sample);

  const ProcessTable* processes_;
  u32 run_ = 0;
  bool run_keeps_addresses_ = true;
  bool tells_addresses_ = true;
  bool tells_modes_ = true;
  Tally user_;
  Tally kernel_;
  Tally with_address_;
  Tally without_address_;
  std::array<Tally, AT_RECOVERY_COUNT> by_recovery_{};
  InstructionRanking unaddressed_;
  KeyIndex kernel_index_{2};  // function and caller
  std::vector<KernelRow> kernel_rows_;
};

}  // namespace addrtop
