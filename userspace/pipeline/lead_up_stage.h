#pragma once

#include "flow/lead_up.h"
#include "model/sink.h"

namespace addrtop {

// Gives each sample its lead-up in the place of its piece of trace, or of its whole stack of
// branches. It expects time order.
class LeadUpStage final : public Stage {
 public:
  // `is_live` if the processes are running on this host now.
  LeadUpStage(const ExtraState& extra, bool is_live, Sink& next);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  std::span<const u64> lead_up_of(const Sample& sample);
  [[nodiscard]] std::string explain_lack() const;

  std::size_t count_;
  LeadUpWork work_;
  NamePool names_;
  ProcessTable processes_{names_};
  flow::CodeFiles code_;
  std::optional<flow::LeadUpFinder> finder_;
  std::vector<u64> extra_;
  SampleBuffer finished_;
  u64 taken_ = 0;
  u64 lacking_ = 0;
  u64 lacking_in_kernel_ = 0;
};

}  // namespace addrtop
