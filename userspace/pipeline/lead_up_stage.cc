#include "pipeline/lead_up_stage.h"

#include <fmt/format.h>

#include "model/branch.h"
#include "model/units.h"

namespace addrtop {

LeadUpStage::LeadUpStage(const ExtraState& extra, bool is_live, Sink& next)
    : Stage(next), count_(extra.lead_up), work_(extra.lead_up_work), code_(names_, is_live) {
  // A file's samples are still worth reading without their lead-ups.
  if (work_ == LeadUpWork::decode && !flow::obstacle_to_pt())
    finder_.emplace(extra.sampled_trace, processes_, code_);
}

std::span<const u64> LeadUpStage::lead_up_of(const Sample& sample) {
  if (finder_) return finder_->find(sample, count_);
  auto stack = extra_block(sample, AT_EXTRA_BRANCHES);
  if (work_ == LeadUpWork::align)
    stack =
        flow::lead_up_in_stack(stack, sample.ip, (sample.flags & AT_IP_ROLE) != AT_IP_IS_INEXACT);
  return stack.first(std::min(stack.size(), count_ * branch_words));
}

void LeadUpStage::on_samples(SampleBatch batch) {
  finished_.clear();
  for (const Sample* sample : batch) {
    extra_.clear();
    for_each_block(*sample, [this](u64 kind, std::span<const u64> block) {
      if (kind != AT_EXTRA_TRACE && kind != AT_EXTRA_BRANCHES)
        extra_.insert(extra_.end(), block.begin(), block.end());
    });
    const std::size_t room =
        (AT_MAX_EXTRA_WORDS - std::min<std::size_t>(extra_.size() + 1, AT_MAX_EXTRA_WORDS)) /
        branch_words * branch_words;
    auto stack = lead_up_of(*sample);
    stack = stack.first(std::min(stack.size(), room));
    if (stack.empty()) {
      ++lacking_;
      lacking_in_kernel_ += has(*sample, AT_IN_KERNEL) ? 1 : 0;
    } else {
      extra_.push_back(at_extra_header(AT_EXTRA_BRANCHES, static_cast<u32>(stack.size())));
      extra_.insert(extra_.end(), stack.begin(), stack.end());
    }
    finished_.add(*sample, extra_);
  }
  taken_ += batch.size();
  Stage::on_samples(finished_.batch());
}

void LeadUpStage::on_process_event(const ProcessEvent& event) {
  if (const auto change = finder_ ? as_change_of_code(event) : std::nullopt)
    processes_.apply(*change);
  Stage::on_process_event(event);
}

void LeadUpStage::on_checkpoint(const Checkpoint& checkpoint) {
  constexpr std::size_t spare_names = 256;
  constexpr std::size_t most_code = std::size_t{32} << 20;
  if (processes_.forget_unused_names(spare_names) || code_.bytes_read() > most_code) code_.clear();
  Stage::on_checkpoint(checkpoint);
}

std::string LeadUpStage::explain_lack() const {
  if (work_ != LeadUpWork::decode) return "their branches do not reach their instruction";
  if (const auto obstacle = flow::obstacle_to_pt()) return obstacle->what();
  std::vector<std::string> causes;
  if (lacking_in_kernel_ != 0)
    causes.push_back(fmt::format("{} are in the kernel", format_count(lacking_in_kernel_)));
  if (lacking_in_kernel_ == lacking_) return causes[0];
  if (const std::string missing = code_.missing(); !missing.empty())
    causes.push_back(fmt::format("some code is missing ({})", missing));
  if (finder_ && finder_->losses().overflows != 0) causes.emplace_back("the trace overflowed");
  causes.emplace_back("a thread that has just left the kernel has taken no branch yet");
  return fmt::format("{}", fmt::join(causes, "; "));
}

void LeadUpStage::on_end(const Outcome& outcome) {
  Outcome told = outcome;
  if (lacking_ != 0) {
    told.warnings.push_back(fmt::format("{} of {} samples have no lead-up: {}",
                                        format_count(lacking_), format_count(taken_),
                                        explain_lack()));
  }
  Stage::on_end(told);
}

}  // namespace addrtop
