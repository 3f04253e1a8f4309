#include "pipeline/pipeline.h"

#include "pipeline/file_names.h"
#include "pipeline/filter_stage.h"
#include "pipeline/handoff.h"
#include "pipeline/lead_up_stage.h"
#include "pipeline/replaced_code.h"
#include "pipeline/time_order.h"
#include "pipeline/unwind_stage.h"

namespace addrtop {

template <typename Kind, typename... Arguments>
Kind& Pipeline::prepend(Arguments&&... arguments) {
  auto stage = std::make_unique<Kind>(std::forward<Arguments>(arguments)..., *entry_);
  Kind& added = *stage;
  entry_ = stages_.emplace_back(std::move(stage)).get();
  return added;
}

Pipeline::Pipeline(const Supply& supply, const Needs& needs, ProcessTable& processes, Sink& sink)
    : Stage(sink) {
  const RunInfo& info = supply.info;
  const Filter* filter = supply.filter;
  const bool filter_needs_order = filter != nullptr && filter->needs_order();
  const bool decodes = info.extra.lead_up_work == LeadUpWork::decode;
  const bool is_ordered = needs.order || needs.own_thread || filter_needs_order || decodes;
  // What a filter drops early takes no room in the backlog, nor does its piece of trace.
  const bool filters_early = (needs.own_thread || decodes) && !filter_needs_order;

  if (info.extra.lead_up_work != LeadUpWork::none) prepend<LeadUpStage>(info.extra, supply.is_live);
  if (filter != nullptr && !filters_early)
    prepend<FilterStage>(*filter, processes, info.start_time);
  if (is_ordered) prepend<TimeOrder>(processes);
  if (needs.own_thread) handoff_ = &prepend<Handoff>(needs.backlog, needs.pause);
  if (filter != nullptr && filters_early) prepend<FilterStage>(*filter, processes, info.start_time);
  if (supply.file == nullptr && info.aggregated && info.aggregated->needs_types())
    prepend<ReplacedCode>(info.aggregated->interval);
  const bool unwinds = info.extra.call_chains &&
                       (supply.is_live || info.extra.stored_chains != StoredChains::checked);
  if (unwinds) prepend<UnwindStage>(info, supply.is_live);
  // It also gives mappings the ids by which the unwinder finds their files.
  if (supply.file != nullptr && (is_ordered || unwinds)) prepend<FileNames>(*supply.file, info);
}

// A stage's thread must end before the stages that it feeds.
Pipeline::~Pipeline() {
  while (!stages_.empty()) stages_.pop_back();
}

void Pipeline::catch_up() {
  if (handoff_ != nullptr) handoff_->catch_up();
}

void Pipeline::on_checkpoint(const Checkpoint& checkpoint) {
  outcome_.totals = checkpoint.totals;
  Stage::on_checkpoint(checkpoint);
}

void Pipeline::on_end(const Outcome& outcome) {
  outcome_ = outcome;
  Stage::on_end(outcome);
}

}  // namespace addrtop
