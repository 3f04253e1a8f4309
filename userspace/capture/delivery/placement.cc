#include "capture/delivery/placement.h"

#include <unistd.h>

#include <algorithm>

#include "system/privileges.h"
#include "system/procfs.h"
#include "system/scheduling.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// With fewer CPUs than this left to others, their hits are never worth the risk of a wrong guess.
constexpr std::size_t many_other_cpus = 8;

Habits habits_of(const Target& target) {
  const u64 tick = ns_per_second / static_cast<u64>(::sysconf(_SC_CLK_TCK));
  Habits habits;
  UsableCpus usable;
  u64 whole_ns = 0;
  for (const u32 pid : target.processes()) {
    usable.add_process(pid);
    whole_ns += cpu_time_of_process(pid).value_or(0) +
                task_status(pid).value_or(TaskStatus{}).ticks_of_children * tick;
    for (const u32 tid : threads_of(pid)) {
      // So many threads leave no CPU to others, whatever their habits.
      if (++habits.threads > usable.cpus().size() && usable.are_all()) return {};
      const ThreadUsage usage = usage_of_thread(tid).value_or(ThreadUsage{});
      habits.cpu_ns += usage.cpu_ns;
      habits.switches += usage.switches;
    }
  }
  habits.usable_cpus = usable.cpus().size();
  habits.departed_ns = whole_ns - std::min(whole_ns, habits.cpu_ns);
  return habits;
}

}  // namespace

bool tasks_are_cheaper(const Habits& habits) {
  if (habits.cpu_ns < ns_per_second || habits.departed_ns > habits.cpu_ns / 20 ||
      habits.usable_cpus < habits.threads + many_other_cpus)
    return false;
  // A server's load can grow after we have attached, hence the wide margin.
  constexpr double ticks_a_second = 1000;
  constexpr double ticks_for_a_switch = 2;
  constexpr double margin = 16;
  const double switches_a_second = static_cast<double>(habits.threads) *
                                   static_cast<double>(habits.switches) * 1e9 /
                                   static_cast<double>(habits.cpu_ns);
  return margin * ticks_for_a_switch * switches_a_second <
         static_cast<double>(habits.usable_cpus - habits.threads) * ticks_a_second;
}

bool prefers_cpus(const SourcePlan& plan, const Target& target, const CaptureOptions& options) {
  if (!may_watch_cpus(current_privileges())) return false;
  // Before Linux 6.2, IBS cannot follow a task at all.
  if (std::ranges::any_of(plan.events, is_ibs)) return true;
  // A gate is switched for each region that a program measures, which on CPUs would interrupt them
  // all.
  if (plan.path != Path::bpf || plan.uses(Driver::spe) || options.gate != nullptr) return false;
  // A breakpoint's address means something only in the target.
  if (std::ranges::any_of(plan.events, [](const EventSpec& event) {
        return event.attr.type == PERF_TYPE_BREAKPOINT;
      }))
    return false;
  // Software events are cheap to switch, but even that is more than a budget can pause.
  const bool interrupts = std::ranges::any_of(
      plan.events, [](const EventSpec& event) { return can_be_throttled(event.attr); });
  if (!interrupts && !is_limited(options.budget)) return false;
  return target.kind() != Target::Kind::processes || online_cpus().size() <= many_other_cpus ||
         !tasks_are_cheaper(habits_of(target));
}

}  // namespace addrtop
