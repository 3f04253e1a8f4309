#pragma once

#include "bpf/spe_input.h"
#include "capture/bpf/kernel_pipeline.h"
#include "formats/spe/decoder.h"
#include "formats/spe/tasks.h"

namespace addrtop {

// Has the kernel parse, filter and aggregate SPE data. It gives the samples of spe::Decoder, and
// its counts are in the pipeline's totals. For the thread that drains the pipeline.
class SpeFeeder {
 public:
  // `pipeline` has Program::spe and the single lane 0.
  // With `is_member`, the samples of other tasks are only counted, in strangers().
  SpeFeeder(KernelPipeline& pipeline, spe::Tasks& tasks, const ExtraState& extra,
            std::function<bool(at_spe_task)> is_member = {})
      : pipeline_(pipeline),
        input_(pipeline.object().spe_input()),
        tasks_(tasks),
        extra_(extra),
        is_member_(std::move(is_member)) {}

  // For data that ends where a record does. The ring is drained into `sink` as often as it takes
  // to lose nothing, and at the end.
  void decode(const spe::Chunk& chunk, Bytes bytes, Sink& sink);

  [[nodiscard]] spe::Damage damage() const {
    return {input_.parser.damaged_packets, input_.parser.lost_records};
  }
  [[nodiscard]] u64 strangers() const { return input_.strangers; }

 private:
  void run_piece(Sink& sink);
  void make_room(Sink& sink);
  void supply_turns();
  void supply_thread();

  KernelPipeline& pipeline_;
  at_spe_input& input_;
  spe::Tasks& tasks_;
  ExtraState extra_;
  std::function<bool(at_spe_task)> is_member_;
};

}  // namespace addrtop
