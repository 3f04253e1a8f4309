#pragma once

#include "flow/code_files.h"
#include "flow/pt_decoder.h"

// A sample's lead-up is the last branches before its instruction. The CPU runs on for a while
// before a sample is taken, so its own last branches are not that.
namespace addrtop::flow {

// The part of a stack of branches, in words and the newest first, that led to `ip`. The CPU
// `may_run_past` a precise ip, while any other is where it stopped.
std::span<const u64> lead_up_in_stack(std::span<const u64> stack, u64 ip, bool may_run_past);

// Finds lead-ups in the pieces of Intel PT that samples carry.
class LeadUpFinder final : private Follower {
 public:
  // `processes` is kept at the time of each sample, with as_change_of_code(). Throws if there is an
  // obstacle_to_pt().
  LeadUpFinder(const PtSetup& setup, const ProcessTable& processes, CodeFiles& code)
      : processes_(processes), code_(code), decoder_(setup, code.blocks(), losses_) {}

  // At most `count` branches, as the words of a stack, valid until the next call.
  std::span<const u64> find(const Sample& sample, std::size_t count);

  [[nodiscard]] const TraceLosses& losses() const { return losses_; }

 private:
  Code code_at(const Moment& moment, u64 address) override;
  void on_step(const Moment& /*moment*/, const Step& step) override { steps_.push_back(step); }

  bool find_from(std::size_t offset, u64 ip, std::size_t count);

  const ProcessTable& processes_;
  CodeFiles& code_;
  TraceLosses losses_;
  PtDecoder decoder_;
  std::vector<std::byte> trace_;  // a copy, since libipt's decoder is tied to one place
  u32 pid_ = 0;
  Code last_code_;
  std::vector<Step> steps_;
  std::vector<u64> stack_;
};

}  // namespace addrtop::flow
