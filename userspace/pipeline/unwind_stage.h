#pragma once

#include "pipeline/time_order.h"
#include "unwind/unwinder.h"

namespace addrtop {

// Gives each sample that carries a copy of its stack the call chain instead, and cuts a chain from
// frame pointers where it ceases to be true. Those samples wait for the checkpoint that settles
// their mappings; everything else goes straight on.
class UnwindStage final : public Stage {
 public:
  // `is_live` if the processes are running on this host now.
  UnwindStage(const RunInfo& info, bool is_live, Sink& next);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  class InOrder final : public Sink {
   public:
    explicit InOrder(UnwindStage& stage) : stage_(stage) {}
    void on_samples(SampleBatch batch) override { stage_.unwind(batch); }

   private:
    UnwindStage& stage_;
  };

  [[nodiscard]] bool has_work(const Sample& sample) const;
  void unwind(SampleBatch batch);
  void add_with_chain(const Sample& sample);

  ExtraState asked_;
  NamePool names_;
  ProcessTable processes_{names_};
  unwind::Unwinder unwinder_;
  InOrder in_order_{*this};
  TimeOrder order_{processes_, in_order_};
  std::vector<const Sample*> with_stacks_;
  std::vector<const Sample*> others_;
  std::vector<u64> extra_;
  SampleBuffer unwound_;
  u64 taken_ = 0;
  u64 passed_on_ = 0;
  u64 broken_ = 0;      // of those with a whole copy of the stack
  u64 callerless_ = 0;  // of the others
};

}  // namespace addrtop
