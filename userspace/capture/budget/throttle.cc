#include "capture/budget/throttle.h"

#include <fmt/format.h>

#include <atomic>

#include "capture/budget/calibration.h"
#include "sources/source.h"

namespace addrtop {
namespace {

bool may_go_on_tasks(const DeliveryContext& context) {
  const Target::Kind kind = context.target.kind();
  return !context.prefers_cpus && kind != Target::Kind::system && kind != Target::Kind::cgroup;
}

}  // namespace

Throttle::Throttle(const DeliveryContext& context, Delivery& delivery, std::span<EventSpec> events,
                   Controls controls)
    : context_(context),
      delivery_(delivery),
      controls_(std::move(controls)),
      hit_cost_(measure_hit_cost(context.plan, delivery)),
      switch_cost_(may_go_on_tasks(context) ? measure_switch_cost(context.plan, delivery) : 0),
      weigher_(delivery.hits() ? std::nullopt
                               : std::optional<SliceWeigher>(std::in_place, context)),
      slicer_(*context.options.budget, hit_cost_, slicer_controls()) {
  Budget& budget = *context.options.budget;
  slow_clocks(events, budget, hit_cost_);
  if (is_clock(events[0].attr) && events[0].attr.sample_period != 0)
    longest_tick_ = first_tick_ = tick_of(events[0].attr);
  if (is_limited(&budget) && context.plan.has(EventRole::fault_entry) &&
      delivery.kernel() != nullptr)
    stall_watch_.emplace(*delivery.kernel(), *budget.governor, hit_cost_);
}

Slicer::Controls Throttle::slicer_controls() {
  const auto announce = [this](const at_slice& slice) {
    weigher_ ? weigher_->announce(slice) : delivery_.announce(slice);
  };
  const auto cost_of_switches = [this] {
    return switch_meter_ ? switch_meter_->rate() * static_cast<double>(switch_cost_) : 0;
  };
  std::function<void()> tell_next_hit;
  if (KernelPipeline* kernel = delivery_.kernel();
      kernel != nullptr && keeps_ledgers(context_.plan, context_.target, context_.options))
    tell_next_hit = [kernel] { std::atomic_ref(kernel->object().control().tells_hit).store(1); };
  return {.switch_events = [this](bool on) { switch_samples(on); },
          .announce = announce,
          .hits = [this] { return hits(); },
          .target_time = controls_.target_time,
          .standing_cost = cost_of_switches,
          .tell_next_hit = tell_next_hit,
          .counts_time = is_clock(context_.plan.events[0].attr),
          .has_own_clock = context_.plan.hardware_takes_times()};
}

Hits Throttle::hits() const {
  Hits hits = weigher_ ? weigher_->hits() : delivery_.hits().value_or(Hits{});
  const Totals totals = delivery_.outcome().totals;
  hits.samples = totals.kept;
  if (weigher_) {
    hits.count += totals.filtered + totals.lost * context_.plan.fault_period;
  } else if (stall_watch_) {
    hits.count -= std::min(hits.count, stall_watch_->hits());
    hits.stalled_faults = hits.open_faults != 0 ? stall_watch_->stalled_faults() : 0;
  }
  return hits;
}

// The watch is ready before the events stop, and has booked a pause's hits before they start again.
void Throttle::switch_samples(bool on) {
  is_on_ = on;
  if (stall_watch_) stall_watch_->step(!on);
  delivery_.set_paused(!on);
  controls_.switch_samples(on);
}

void Throttle::start(rings::IoLoop& loop, std::uint32_t tag, bool is_on_tasks) {
  if (is_on_tasks)
    switch_meter_.emplace([this] { return context_.sideband.threads(); }, controls_.target_time);
  started_at_ = now();
  std::function<void(double)> stretch;
  if (context_.plan.has(EventRole::timer) && delivery_.kernel() != nullptr && !is_on_tasks) {
    stretch = [this](double factor) {
      // Odd, so as not to lock step with what runs at round times.
      const u64 period =
          std::max(first_tick_,
                   std::min(static_cast<u64>(factor * static_cast<double>(first_tick_)),
                            ns_per_second)) |
          1;
      longest_tick_ = std::max(longest_tick_, period);
      controls_.set_timer_period(period);
      delivery_.kernel()->object().control().timer_period = period;
    };
  }
  slicer_.start(loop, tag, stretch);
  if (stall_watch_) stall_watch_->start(loop, tag);
}

void Throttle::step() {
  if (stall_watch_) {
    const auto kept_on = [this] {
      return std::pair(keeps_on(EventRole::minor_fault), keeps_on(EventRole::major_fault));
    };
    const auto before = kept_on();
    stall_watch_->step(!is_on_);
    if (!is_on_ && kept_on() != before) {
      delivery_.set_paused(true);
      controls_.switch_samples(false);
    }
  }
  slicer_.step();
}

// BPF keeps nothing after a slice's end, so there a drain soon ends by itself.
bool Throttle::step_inside_drain() {
  slicer_.end_run_in_debt();
  return weigher_ && slicer_.brake();
}

u64 Throttle::watched_ns() const {
  return slicer_.running_ns() + (stall_watch_ ? stall_watch_->watched_ns() : 0);
}

void Throttle::finish() {
  std::string slowing;
  if (first_tick_ != 0 && longest_tick_ != tick_of(context_.plan.events[0].attr)) {
    slowing =
        fmt::format(", slowed to {} Hz{},", ns_per_second / first_tick_,
                    longest_tick_ == first_tick_
                        ? ""
                        : fmt::format(" and at times to {} Hz", ns_per_second / longest_tick_));
  }
  std::string watching;
  if (stall_watch_ && has_paused()) {
    stall_watch_->step(!is_on_);
    watching = fmt::format(
        "; slow faults were watched for {:.0f}% of the time",
        100.0 * static_cast<double>(watched_ns()) / static_cast<double>(now() - started_at_));
  }
  context_.options.notify(
      fmt::format("budget {:g}%: {}{} {}{}", 100 * context_.options.budget->share,
                  context_.plan.source->name, slowing, slicer_.finish(), watching));
}

void Throttle::add_to(Outcome& outcome) const {
  if (weigher_) outcome.totals.kept -= weigher_->dropped();
  outcome.totals.watched_ns = watched_ns();
  if (const u64 crowded =
          stall_watch_ ? delivery_.kernel()->sum(&at_counters::crowded_sleepers) : 0;
      crowded != 0) {
    outcome.warnings.push_back(
        fmt::format("{} sleeps in page faults were thinned like common faults, since hundreds of "
                    "threads slept at once",
                    crowded));
  }
  if (slicer_.unfinished_faults() != 0) {
    outcome.warnings.push_back(fmt::format(
        "faults that failed, or outlasted what the budget could wait for, are missing: {}",
        slicer_.unfinished_faults()));
  }
}

}  // namespace addrtop
