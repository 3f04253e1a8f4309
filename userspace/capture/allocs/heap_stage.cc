#include "capture/allocs/heap_stage.h"

#include <fmt/format.h>

#include "model/clock.h"
#include "model/units.h"

namespace addrtop::allocs {

using EventKind = ProcessEvent::Kind;

HeapStage::HeapStage(const CaptureOptions& options, const RunInfo& info, Sink& next)
    : CaptureStage(next),
      cost_limit_(options.allocations.value().cost_limit),
      notify_(options.notify),
      programs_(options.allocations->min_size, options.ring_size),
      sites_(named_.table(), info.host.arch, options.allocations->wrappers) {
  named_.begin(info, true);
}

void HeapStage::poll() {
  programs_.ring().drain([this](std::span<const rings::Record> records) {
    for (const rings::Record bytes : records) {
      const auto* record = reinterpret_cast<const Sample*>(bytes.data());
      latest_record_ = record->time;
      order_.on_samples({&record, 1});
    }
  });
  if (const auto time = programs_.take_loss_time()) distrust(*time, now());
}

void HeapStage::on_process_event(const ProcessEvent& event) {
  order_.on_process_event(event);
  Stage::on_process_event(event);
}

void HeapStage::on_checkpoint(const Checkpoint& checkpoint) {
  poll();
  // A probe can be preempted in the middle of its record, and holds up all that come after it.
  const bool has_everything = programs_.ring().free_bytes() + 1 == programs_.ring().size();
  const u64 settled =
      has_everything ? checkpoint.settled_time : std::min(checkpoint.settled_time, latest_record_);
  // One of them may have been the exit of a thread that anchored probes.
  if (std::exchange(lost_process_events_, checkpoint.totals.lost_process_events) !=
      checkpoint.totals.lost_process_events)
    distrust(settled_time_, now());
  settled_time_ = std::max(settled_time_, settled);

  order_.on_checkpoint({checkpoint.totals, settled_time_});
  drop_distrusted_names(settled_time_);
  probed_.add_newcomers(settled_time_);
  check_cost();
  Stage::on_checkpoint({checkpoint.totals, settled_time_});
}

void HeapStage::on_end(const Outcome& outcome) {
  poll();
  order_.on_end(outcome);
  drop_distrusted_names(end_of_time);
  probed_.detach_all();

  Outcome told = outcome;
  std::ranges::move(probed_.warnings(), std::back_inserter(told.warnings));
  if (!detach_notice_.empty()) told.warnings.push_back(detach_notice_);
  if (const u64 ends = programs_.lost_ends(); ends + programs_.lost_starts() != 0) {
    told.warnings.push_back(fmt::format(
        "--allocs lost {} allocations and {} frees{}; raise --allocs-min or --ring-size",
        format_count(programs_.lost_starts()), format_count(ends),
        ends != 0 ? ", and dropped the names of all blocks that were older" : ""));
  }
  Stage::on_end(told);
}

void HeapStage::follow_block(const Sample& record) {
  drop_distrusted_names(record.time);
  const bool can_name =
      record.latency != 0 && record.time > distrusted_until_ && probed_.contains(record.pid);
  ProcessEvent event{
      .kind = EventKind::range_ended, .time = record.time, .pid = record.pid, .start = record.addr};
  if (const auto site = can_name ? sites_.name_of(record) : std::nullopt) {
    event.kind = EventKind::named_range;
    event.length = record.latency;
    event.name = *site;
    named_blocks_[record.pid].insert(record.addr);
  } else {
    const auto blocks = named_blocks_.find(record.pid);
    if (blocks == named_blocks_.end() || blocks->second.erase(record.addr) == 0) return;
  }
  Stage::on_process_event(event);
}

void HeapStage::follow_process(const ProcessEvent& event) {
  drop_distrusted_names(event.time);
  const bool was_probed = probed_.contains(event.pid);
  probed_.on_process_event(event);
  if (event.kind == EventKind::exec) named_blocks_.erase(event.pid);
  // A child has its parent's blocks, and frees them unseen.
  const bool inherits_names = event.kind == EventKind::fork && event.pid != event.parent_pid &&
                              named_blocks_.contains(event.parent_pid);
  if (inherits_names || (was_probed && !probed_.contains(event.pid)))
    drop_names(event.pid, event.time);
}

void HeapStage::check_cost() {
  const auto cost = probed_.take_cost();
  if (!cost || *cost <= cost_limit_) return;
  distrust(now(), end_of_time);
  probed_.detach_all();
  detach_notice_ = fmt::format(
      "--allocs took {}% of the target's CPU time and has stopped, so heap blocks have no names "
      "from then on; --allocs-limit allows more than {}%",
      *cost, cost_limit_);
  notify_(as_warning(detach_notice_));
}

void HeapStage::distrust(u64 from, u64 until) {
  // A drop must come after every name that was given, or it would miss some.
  from = std::max(from, settled_time_);
  const Span known = coming_gap_.value_or(Span{from, until});
  coming_gap_ = {std::min(known.from, from), std::max(known.until, until)};
}

void HeapStage::drop_distrusted_names(u64 time) {
  if (!coming_gap_ || coming_gap_->from > time) return;
  while (!named_blocks_.empty()) drop_names(named_blocks_.begin()->first, coming_gap_->from);
  distrusted_until_ = std::max(distrusted_until_, coming_gap_->until);
  coming_gap_.reset();
}

void HeapStage::drop_names(u32 pid, u64 time) {
  named_blocks_.erase(pid);
  Stage::on_process_event(
      {.kind = EventKind::range_ended, .time = time, .pid = pid, .length = ~u64{0}});
}

}  // namespace addrtop::allocs
