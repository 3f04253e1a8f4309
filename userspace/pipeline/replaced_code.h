#pragma once

#include <unordered_map>

#include "model/sink.h"

namespace addrtop {

// Lets the kernel's table count by type. A row is named as of its first sample, and the table
// cannot see one library take the place of another. So a row whose code was mapped anew while it
// may have been counting loses its exact ip, and with that its type.
//
// Rows wait for the next checkpoint, by which a capture has told all mappings up to their end.
class ReplacedCode final : public Stage {
 public:
  // No row reaches past a multiple of `interval`.
  ReplacedCode(u64 interval, Sink& next) : Stage(next), interval_(interval) {}

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  struct NewCode {
    u64 time;
    u64 start;
    u64 length;
  };

  [[nodiscard]] bool may_span_change(const Sample& row) const;
  void release_rows();

  u64 interval_;
  std::unordered_multimap<u32, NewCode> new_code_;  // by pid
  SampleBuffer held_;
  SampleBuffer in_doubt_;
  std::vector<const Sample*> passing_;
};

}  // namespace addrtop
