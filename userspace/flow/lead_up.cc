#include "flow/lead_up.h"

#include "model/branch.h"

namespace addrtop::flow {

std::span<const u64> lead_up_in_stack(std::span<const u64> stack, u64 ip, bool may_run_past) {
  // A stack has gaps where its CPU was in another mode, and those only look like runs of code.
  const auto is_near = [ip](u64 run_start) { return run_start != 0 && ip - run_start < 4096; };
  if (stack.size() < branch_words) return {};
  const u64 newest_target = stack[1];
  if (is_near(newest_target) && !may_run_past) return stack;
  for (auto rest = stack; rest.size() >= 2 * branch_words; rest = rest.subspan(branch_words)) {
    const u64 run_start = rest[branch_words + 1];
    if (!is_near(run_start) || ip > rest[0]) continue;
    // Nothing tells where the newest run ended, unless it lies inside one that is known.
    return run_start <= newest_target && newest_target <= ip ? stack : rest.subspan(branch_words);
  }
  return is_near(newest_target) ? stack : std::span<const u64>();
}

std::span<const u64> LeadUpFinder::find(const Sample& sample, std::size_t count) {
  const Bytes trace = std::as_bytes(extra_block(sample, AT_EXTRA_TRACE));
  trace_.assign(trace.begin(), trace.end());
  pid_ = sample.pid;
  last_code_ = {};
  stack_.clear();
  const std::size_t first = next_pt_start(trace, 0);
  std::size_t last = first;
  for (std::size_t next = first; next != trace.size(); next = next_pt_start(trace, next + 1))
    last = next;
  // The last stretch mostly has enough.
  if (!find_from(last, sample.ip, count) && first != last) find_from(first, sample.ip, count);
  return stack_;
}

// Returns false if an earlier start might give more. What ran before the trace was last enabled may
// be another thread's, so that never counts.
bool LeadUpFinder::find_from(std::size_t offset, u64 ip, std::size_t count) {
  steps_.clear();
  stack_.clear();
  decoder_.start_at(trace_, offset);
  while (decoder_.advance(*this)) {
  }
  bool has_passed_ip = false;
  for (std::size_t index = steps_.size(); index > 1 && stack_.size() < count * branch_words;
       --index) {
    const Step& step = steps_[index - 2];
    has_passed_ip =
        has_passed_ip || (step.to != 0 && step.to <= ip && ip <= steps_[index - 1].from);
    if (has_passed_ip && step.is_whole()) {
      stack_.insert(stack_.end(), {step.from, step.to, traced_branch_flag});
    } else if (has_passed_ip || (step.from == 0 && step.to != 0 && !is_kernel_address(step.to))) {
      return index != 2 || step.is_branch;
    }
  }
  return stack_.size() == count * branch_words;
}

Code LeadUpFinder::code_at(const Moment& /*moment*/, u64 address) {
  if (last_code_.has_room_at(address)) return last_code_;
  const Mapping* mapping =
      is_kernel_address(address) ? nullptr : processes_.mapping_at(pid_, address);
  return last_code_ = mapping != nullptr ? code_.at(pid_, *mapping, address) : Code{};
}

}  // namespace addrtop::flow
