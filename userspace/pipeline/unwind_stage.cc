#include "pipeline/unwind_stage.h"

#include <fmt/format.h>

#include "binary/mapped_code.h"
#include "model/units.h"

namespace addrtop {
namespace {

// Some always are: the dynamic loader's first frame has no unwind table.
constexpr u64 broken_percent_to_tell = 10;
// In a short run, the libraries' start-up code alone gives a tenth.
constexpr u64 callerless_percent_to_tell = 30;

// Until it is unwound, such a sample counts as broken.
bool awaits_unwinding(const Sample& sample) {
  return has(sample, AT_CHAIN_BROKEN) && !extra_block(sample, AT_EXTRA_USER_REGISTERS).empty();
}

}  // namespace

UnwindStage::UnwindStage(const RunInfo& info, bool is_live, Sink& next)
    : Stage(next), asked_(info.extra), unwinder_(processes_, info.host.arch, is_live) {}

// The CPU's own stack of calls needs no check, and only the unwinder marks a chain as broken.
bool UnwindStage::has_work(const Sample& sample) const {
  return awaits_unwinding(sample) ||
         (!asked_.branches_are_calls() && !has(sample, AT_CHAIN_BROKEN) &&
          !extra_block(sample, AT_EXTRA_USER_CHAIN).empty());
}

void UnwindStage::on_samples(SampleBatch batch) {
  if (std::ranges::none_of(batch, [this](const Sample* sample) { return has_work(*sample); }))
    return Stage::on_samples(batch);
  with_stacks_.clear();
  others_.clear();
  for (const Sample* sample : batch) (has_work(*sample) ? with_stacks_ : others_).push_back(sample);
  if (!others_.empty()) Stage::on_samples(others_);
  taken_ += with_stacks_.size();
  order_.on_samples(with_stacks_);
}

void UnwindStage::on_process_event(const ProcessEvent& event) {
  if (const auto own = as_change_of_code(event)) order_.on_process_event(*own);
  Stage::on_process_event(event);
}

void UnwindStage::on_checkpoint(const Checkpoint& checkpoint) {
  order_.on_checkpoint(checkpoint);
  // A build host runs ever new programs.
  constexpr std::size_t spare_names = 256;
  if (processes_.forget_unused_names(spare_names)) unwinder_.drop_nameless_tables();
  Checkpoint so_far = checkpoint;
  so_far.totals.kept -= std::min(so_far.totals.kept, taken_ - passed_on_);
  Stage::on_checkpoint(so_far);
}

void UnwindStage::on_end(const Outcome& outcome) {
  order_.on_end(outcome);
  Outcome told = outcome;
  if (broken_ * 100 > taken_ * broken_percent_to_tell) {
    told.warnings.push_back(fmt::format(
        "{} of {} call chains end before the outermost frame: the stack is deeper than its copy, "
        "the code has no unwind tables, or its file is gone or has changed",
        format_count(broken_), format_count(taken_)));
  }
  if (callerless_ * 100 > taken_ * callerless_percent_to_tell) {
    told.warnings.push_back(fmt::format(
        "{} of {} call chains have no caller that is sure, for want of frame pointers; record with "
        "--call-graph dwarf, or for Java with -XX:+PreserveFramePointer",
        format_count(callerless_), format_count(taken_)));
  }
  Stage::on_end(told);
}

void UnwindStage::unwind(SampleBatch batch) {
  unwound_.clear();
  for (const Sample* sample : batch) add_with_chain(*sample);
  passed_on_ += batch.size();
  Stage::on_samples(unwound_.batch());
}

void UnwindStage::add_with_chain(const Sample& sample) {
  extra_.clear();
  for_each_block(sample, [this](u64 kind, std::span<const u64> block) {
    if (kind != AT_EXTRA_USER_REGISTERS && kind != AT_EXTRA_USER_STACK &&
        kind != AT_EXTRA_USER_CHAIN && kind != AT_EXTRA_TRACE) {
      extra_.insert(extra_.end(), block.begin(), block.end());
    }
  });

  const bool has_copy = awaits_unwinding(sample);
  const auto [frames, is_whole] =
      has_copy ? unwinder_.unwind(sample)
               : unwinder_.check(sample, asked_.stored_chains == StoredChains::unknown);
  const std::size_t room =
      AT_MAX_EXTRA_WORDS - std::min<std::size_t>(extra_.size() + 1, AT_MAX_EXTRA_WORDS);
  const auto kept = frames.first(std::min(frames.size(), room));
  if (!kept.empty()) {
    extra_.push_back(at_extra_header(AT_EXTRA_USER_CHAIN, static_cast<u32>(kept.size())));
    extra_.insert(extra_.end(), kept.begin(), kept.end());
  }
  const Bytes trace = std::as_bytes(extra_block(sample, AT_EXTRA_TRACE));
  Sample& plain = unwound_.add(sample, extra_);
  Sample& added = trace.empty() ? plain : unwound_.extend_last(plain, AT_EXTRA_TRACE, trace);
  if (kept.size() < frames.size()) added.flags |= AT_CHAIN_CUT;
  if (is_whole) {
    added.flags &= static_cast<u16>(~AT_CHAIN_BROKEN);
    return;
  }
  added.flags |= AT_CHAIN_BROKEN;
  // Frame pointers seldom lead through the C library's frames below main().
  if (has_copy && !asked_.rations_user_stack) {
    ++broken_;
  } else if (frames.size() <= 1) {
    ++callerless_;
  }
}

}  // namespace addrtop
