#pragma once

#include <array>
#include <vector>

#include "flow/pt_packets.h"
#include "flow/x86_blocks.h"

namespace addrtop::flow {

// Follows x86 code by an Intel PT. In missing code it skims the packets, and takes up the flow at
// the next one that has an address.
class PtDecoder final : public TraceDecoder {
 public:
  // Throws if there is an obstacle_to_pt(). The references must outlive the decoder.
  PtDecoder(const PtSetup& setup, X86Blocks& blocks, TraceLosses& losses)
      : packets_(setup),
        compresses_returns_(setup.compresses_returns()),
        blocks_(blocks),
        losses_(losses) {}

  void start(Bytes piece) override { start_at(piece, 0); }
  // Leaves out what is before `offset`.
  void start_at(Bytes piece, std::size_t offset);
  bool advance(Follower& follower) override;

 private:
  using Answer = PtPackets::Answer;

  // The CPU compresses the return from each of its last 64 calls into one bit.
  class Callers {
   public:
    void push(u64 address) {
      addresses_[++top_ % addresses_.size()] = address;
      depth_ = std::min(depth_ + 1, addresses_.size());
    }
    // 0 if it is unknown.
    u64 pop() {
      if (depth_ == 0) return 0;
      --depth_;
      return addresses_[top_-- % addresses_.size()];
    }
    void clear() { depth_ = 0; }

   private:
    std::array<u64, 64> addresses_{};
    std::size_t top_ = 0;
    std::size_t depth_ = 0;
  };

  void take_step();
  void seek_start();
  void skim();
  void follow_block();
  void leave_block(const Block& block);
  bool ends_trace(const Block& block);
  void follow_condition(u64 from, u64 target, u64 next);
  void follow_return(u64 from);
  void follow_indirect(u64 from);
  void apply(const PtEvent& event);

  bool accept(Answer answer);
  void go(const Step& step);
  void confirm();
  void lose_flow();
  void reject_flow();

  PtPackets packets_;
  bool compresses_returns_;
  X86Blocks& blocks_;
  TraceLosses& losses_;
  Follower* follower_ = nullptr;

  Bytes piece_;
  std::size_t next_search_ = 0;  // from where to seek a start, while `is_started_` is false
  bool is_started_ = false;

  Moment moment_;
  u64 ip_ = 0;                    // 0 while the flow is unknown, or not traced
  std::optional<PtEvent> event_;  // waits until the flow reaches it
  std::optional<PtEvent> next_word_size_;
  bool is_32_bit_ = false;
  bool is_in_guest_ = false;
  Callers callers_;
  unsigned blocks_without_packet_ = 0;
  // Wrong code or a damaged packet shows only later, so steps wait for the next one with an
  // address.
  std::vector<std::pair<Moment, Step>> unconfirmed_;
  // After skimming, some conditions may have been stored ahead of the address from which we go on.
  bool is_guessing_ = false;
};

}  // namespace addrtop::flow
