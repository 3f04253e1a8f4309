#include "capture/live/counter_shares.h"

#include <fmt/format.h>

#include <set>

#include "model/clock.h"

namespace addrtop {
namespace {

constexpr u64 both_times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
// A turn lasts some milliseconds.
constexpr u64 least_measured_time = 20'000'000;
constexpr double least_factor = 1.05;
constexpr u64 least_between_readings = 200'000'000;
constexpr u64 rest_after_reading = 2000;  // times as long as it took, under a budget

}  // namespace

CounterShares::CounterShares(const SourcePlan& plan, const Target& target,
                             const OpenEvents& open_events, bool has_budget)
    : plan_(plan), target_(target), open_events_(open_events), has_budget_(has_budget) {}

// The kernel refuses a second run of SPE. A sample that carries counters has their values to go by.
void CounterShares::prepare(EventSpec& event) const {
  if (event.role == EventRole::sample && takes_counter(event.attr) && event.driver != Driver::spe &&
      !reads_counters(plan_))
    event.attr.read_format |= both_times;
}

// An event on a task and a CPU counts as enabled wherever the task runs. So only a set of them that
// covers all CPUs tells how long the task was without a counter. The task may run while the set is
// read, so the first one's time is taken, which never overstates that.
std::map<CounterShares::Place, CounterShares::Times> CounterShares::read_times() const {
  std::map<Place, Times> times;
  std::set<std::pair<u16, int>> read_tasks;
  for (const OpenEvent& event : open_events_) {
    const bool is_on_task = event.site.is_on_task();
    const bool covers_task = event.spec->cpus.empty() && target_.cpus().empty();
    if ((event.spec->attr.read_format & both_times) == 0 || (is_on_task && !covers_task)) continue;
    const EventReading reading = read_event(event);
    Times& sum = times[{event.index, anywhere}];
    sum.running += reading.running_ns;
    if (!is_on_task || read_tasks.emplace(event.index, event.site.task).second)
      sum.enabled += reading.enabled_ns;
    if (!is_on_task)
      times[{event.index, event.site.cpu}] = {reading.enabled_ns, reading.running_ns};
  }
  return times;
}

void CounterShares::Account::close_period(const Times& times) {
  // The events of a CPU that has been offline start from nothing.
  if (times.running < running) running = waiting = 0;
  const u64 ran = times.running - running;
  const u64 waited = std::max(times.enabled, times.running + waiting) - times.running - waiting;
  is_starved = ran == 0 && waited >= 5 * least_measured_time;
  if (ran + waited < least_measured_time || ran == 0) return;
  const double ratio = static_cast<double>(ran + waited) / static_cast<double>(ran);
  factor = ratio < least_factor ? 1 : ratio;
  running += ran;
  waiting += waited;
}

void CounterShares::measure(bool is_at_end) {
  if (!is_at_end && now() < next_reading_) return;
  const u64 started = now(CLOCK_THREAD_CPUTIME_ID);
  Times all;
  WeightFactors factors;
  bool scales = false;
  for (const auto& [place, times] : read_times()) {
    Account& account = accounts_[place];
    account.close_period(times);
    has_starved_ = has_starved_ || account.is_starved;
    scales = scales || account.factor != 1;
    factors.by_place[place] = account.factor;
    if (place.second == anywhere) all = {all.enabled + times.enabled, all.running + times.running};
  }
  overall_.close_period(all);
  factors.overall = overall_.factor;
  factors_ = scales ? std::make_shared<const WeightFactors>(std::move(factors)) : nullptr;
  has_scaled_ = has_scaled_ || scales;
  const u64 spent = now(CLOCK_THREAD_CPUTIME_ID) - started;
  // The first factor is wanted soon, since the samples before it go unscaled.
  const u64 least = overall_.running == 0 ? least_measured_time : least_between_readings;
  const u64 rest = std::max(least, has_budget_ ? rest_after_reading * spent : 0);
  next_reading_ = accounts_.empty() ? end_of_time : now() + rest;
}

std::optional<std::string> CounterShares::warning() const {
  if (has_starved_) {
    return "an event had no turn on the hardware for some time, in which its samples are missing; "
           "stop the profiler that has pinned its own events";
  }
  if (!has_scaled_) return {};
  return fmt::format(
      "the events took turns with others on the hardware, such as a second profiler's, and had it "
      "for {:.0f}% of the time; their weights are estimates, scaled to match",
      100 * static_cast<double>(overall_.running) /
          static_cast<double>(std::max<u64>(overall_.running + overall_.waiting, 1)));
}

}  // namespace addrtop
