#include "capture/allocs/heap_stage.h"

#include <fmt/format.h>

#include <cstring>

#include "model/clock.h"
#include "model/units.h"
#include "rings/shared_memory.h"
#include "sources/source.h"
#include "system/procfs.h"

namespace addrtop::allocs {

using EventKind = ProcessEvent::Kind;

// A program allocates most as it starts, and those are the blocks that it keeps. So a command may
// take at once what the limit allows in this much CPU time.
constexpr u64 start_up_time = 60 * ns_per_second;

// Faults and watches tell only of the program's own memory.
static bool can_sample_probes(const SourceKind& source) {
  return source.measure == Measure::time || source.measure == Measure::events ||
         source.hardware != Driver::generic;
}

// glibc gives a large block a mapping of its own, and says so in the word before it, with the size.
static bool is_unmapped_when_freed(const NamedBlocks::Survivor& block) {
  constexpr u64 least_mapped = u64{128} << 10;
  constexpr u64 is_mapped = 2;
  constexpr u64 header_size = 2 * sizeof(u64);
  u64 word = 0;
  if (block.size < least_mapped) return false;
  const auto bytes =
      read_process_memory(block.place.pid, block.place.address - sizeof word, sizeof word);
  if (bytes.size() != sizeof word) return false;
  std::memcpy(&word, bytes.data(), sizeof word);
  const u64 size = word - is_mapped;
  return size - block.size < block.size &&
         (block.place.address - header_size + size) % rings::page_size() == 0;
}

HeapStage::HeapStage(const CaptureOptions& options, const RunInfo& info, bool sees_start_up,
                     Sink& next)
    : CaptureStage(next),
      cost_limit_(options.allocations.value().cost_limit),
      start_up_allowance_(sees_start_up ? start_up_time / 100 * cost_limit_ : 0),
      samples_probes_(can_sample_probes(source_of(info))),
      notify_(options.notify),
      programs_(options.allocations->min_size, options.ring_size),
      sites_(named_.table(), info.host.arch, options.allocations->wrappers) {
  named_.begin(info, true);
}

void HeapStage::poll() {
  programs_.ring().drain([this](rings::Record bytes) {
    const auto* record = reinterpret_cast<const Sample*>(bytes.data());
    latest_record_ = record->time;
    order_.on_samples({&record, 1});
  });
  if (const auto time = programs_.take_loss_time()) distrust(*time, now());
}

// Only the mappings of a sample's time tell where the kernel runs probed instructions.
void HeapStage::on_samples(SampleBatch batch) {
  if (!samples_probes_) return Stage::on_samples(batch);
  held_samples_ += batch.size();
  order_.on_samples(batch);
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
  review_survivors(settled_time_);
  probed_.add_newcomers(settled_time_);
  check_cost();
  Stage::on_checkpoint({without_own_samples(checkpoint.totals), settled_time_});
}

void HeapStage::on_end(const Outcome& outcome) {
  poll();
  order_.on_end(outcome);
  drop_distrusted_names(end_of_time);
  review_survivors(end_of_time);
  probed_.detach_all();

  Outcome told = outcome;
  told.totals = without_own_samples(outcome.totals);
  if (own_samples_ != 0) {
    told.warnings.push_back(
        fmt::format("{} samples fell in the probes of --allocs, and count as filtered",
                    format_count(own_samples_)));
  }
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

// The probes' own records have no flags.
void HeapStage::follow(SampleBatch batch) {
  passing_.clear();
  for (const Sample* sample : batch) {
    if (sample->flags == 0) {
      follow_block(*sample);
      continue;
    }
    --held_samples_;
    if (fell_in_probe(*sample)) {
      ++own_samples_;
    } else {
      passing_.push_back(sample);
    }
  }
  if (!passing_.empty()) Stage::on_samples(passing_);
}

bool HeapStage::fell_in_probe(const Sample& sample) const {
  // The kernel takes a while to remove the probes.
  constexpr u64 longest_removal = 10 * ns_per_second;
  if (stop_time_ && sample.time > *stop_time_ + longest_removal) return false;
  const bool is_in_kernel = has(sample, AT_IN_KERNEL);
  const auto chain = extra_block(sample, AT_EXTRA_USER_CHAIN);
  if (is_in_kernel && chain.empty()) return false;
  const u64 user_ip = is_in_kernel ? chain[0] : sample.ip;
  const Mapping* code = processes_.mapping_at(sample.pid, user_ip);
  return (code != nullptr && processes_.names().text(code->name).starts_with("[uprobes")) ||
         programs_.is_at_probe(user_ip, is_in_kernel);
}

Totals HeapStage::without_own_samples(Totals totals) const {
  totals.kept -= std::min(totals.kept, own_samples_ + held_samples_);
  totals.filtered += own_samples_;
  return totals;
}

void HeapStage::follow_block(const Sample& record) {
  drop_distrusted_names(record.time);
  review_survivors(record.time);
  const bool can_name = record.latency != 0 && record.time > distrusted_until_ &&
                        !has_reviewed_survivors_ && probed_.contains(record.pid);
  ProcessEvent event{
      .kind = EventKind::range_ended, .time = record.time, .pid = record.pid, .start = record.addr};
  if (const auto site = can_name ? sites_.name_of(record) : std::nullopt) {
    event.kind = EventKind::named_range;
    event.length = record.latency;
    event.name = *site;
    blocks_.add({record.pid, record.addr}, record.latency, record.time, *site);
  } else if (!blocks_.remove({record.pid, record.addr}, record.time)) {
    return;
  }
  Stage::on_process_event(event);
}

void HeapStage::follow_process(const ProcessEvent& event) {
  drop_distrusted_names(event.time);
  review_survivors(event.time);
  const bool was_probed = probed_.contains(event.pid);
  probed_.on_process_event(event);
  if (event.kind == EventKind::exec) blocks_.remove_process(event.pid);
  // Without probes, this is how the end of a large block shows.
  if (const auto first = event.kind == EventKind::unmapped
                             ? blocks_.remove_within({event.pid, event.start}, event.length)
                             : std::nullopt) {
    ProcessEvent ended = event;
    ended.kind = EventKind::range_ended;
    ended.start = std::min(*first, event.start);
    ended.length += event.start - ended.start;
    Stage::on_process_event(ended);
  }
  // A child has its parent's blocks, and frees them unseen.
  const bool inherits_names = event.kind == EventKind::fork && event.pid != event.parent_pid &&
                              blocks_.has_process(event.parent_pid);
  if (inherits_names || (was_probed && !probed_.contains(event.pid)))
    drop_names(event.pid, event.time);
}

void HeapStage::check_cost() {
  const auto cost = probed_.take_cost();
  if (!cost) return;
  const u64 excess = cost->of_probes - std::min(cost->of_probes, cost->in_all / 100 * cost_limit_);
  if (cost_limit_ >= 100 || excess <= start_up_allowance_) {
    start_up_allowance_ -= std::min(start_up_allowance_, excess);
    return;
  }
  stop_time_ = now();
  probed_.detach_all();
  // By the time that the samples have caught up, a block may be gone.
  for (const NamedBlocks::Survivor& block : blocks_.survivors_at(*stop_time_)) {
    if (is_unmapped_when_freed(block)) mapped_blocks_.emplace(block.place.pid, block.place.address);
  }
  detach_notice_ = fmt::format(
      "--allocs took {}% of the target's CPU time and has stopped, so later blocks have no names, "
      "and earlier ones whose end cannot be seen have (unless freed) after theirs; --allocs-limit "
      "allows more than {}%",
      100 * cost->of_probes / cost->in_all, cost_limit_);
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
  for (const u32 pid : blocks_.processes()) drop_names(pid, coming_gap_->from);
  distrusted_until_ = std::max(distrusted_until_, coming_gap_->until);
  coming_gap_.reset();
}

void HeapStage::review_survivors(u64 time) {
  if (!stop_time_ || *stop_time_ > time || std::exchange(has_reviewed_survivors_, true)) return;
  for (const NamedBlocks::Survivor& block : blocks_.survivors_at(*stop_time_)) {
    if (mapped_blocks_.contains({block.place.pid, block.place.address})) continue;
    ProcessEvent event{.kind = EventKind::range_ended,
                       .time = *stop_time_,
                       .pid = block.place.pid,
                       .start = block.place.address};
    if (block.is_short_lived) {
      blocks_.remove(block.place, *stop_time_);
    } else {
      event.kind = EventKind::named_range;
      event.length = block.size;
      event.name = fmt::format("{} (unless freed)", block.site);
    }
    Stage::on_process_event(event);
  }
}

void HeapStage::drop_names(u32 pid, u64 time) {
  blocks_.remove_process(pid);
  Stage::on_process_event(
      {.kind = EventKind::range_ended, .time = time, .pid = pid, .length = ~u64{0}});
}

}  // namespace addrtop::allocs
