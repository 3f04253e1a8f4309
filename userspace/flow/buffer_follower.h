#pragma once

#include "flow/code_history.h"
#include "flow/trace_format.h"
#include "formats/spe/tasks.h"

namespace addrtop::flow {

// Decodes the pieces of one buffer, and makes a sample of each branch in them.
class BufferFollower final : private Follower {
 public:
  // What all buffers of a file share.
  struct Context {
    const TraceFormat& format;
    const CodeHistory& history;
    CodeFiles& code;
    spe::Tasks& tasks;
    TraceLosses& losses;
    SampleBuffer& out;
  };

  // There is at least one piece.
  BufferFollower(const Context& context, const HeldTrace::Owner& owner,
                 std::vector<HeldTrace::Piece> pieces);

  // No sample that is still to come is earlier than this.
  [[nodiscard]] u64 time() const { return time_; }
  // Adds some samples. Returns false once there are no more.
  bool advance();

 private:
  Code code_at(const Moment& moment, u64 address) override;
  void on_step(const Moment& moment, const Step& step) override;

  void start_next_piece();
  void move_to(const Moment& moment);
  void find_task();

  Context context_;
  HeldTrace::Owner owner_;
  std::vector<HeldTrace::Piece> pieces_;
  std::size_t next_piece_ = 0;
  std::unique_ptr<TraceDecoder> decoder_;

  Moment moment_;
  u64 time_ = 0;
  // These two hold for the present moment, and in it until their time.
  at_spe_task task_{AT_SPE_NOBODY, AT_SPE_NOBODY};
  u64 task_until_ = 0;
  Code code_;
  u64 code_until_ = 0;
};

}  // namespace addrtop::flow
