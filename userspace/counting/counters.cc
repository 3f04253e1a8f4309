#include "counting/counters.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "events/hardware.h"
#include "model/error.h"
#include "system/system_files.h"

namespace addrtop::counting {
namespace {

Error not_permitted(int error, const EventSpec& event, const CounterSite& site) {
  const Privileges privileges = current_privileges();
  if (!obstacle_to_perf(privileges, !site.is_on_task()) && event.attr.exclude_kernel == 0 &&
      !may_sample_kernel(privileges)) {
    return failure(
        Reason::permission,
        fmt::format("missing capability: {} counts in the kernel, which needs CAP_PERFMON",
                    event.name),
        "run it with sudo, or: sysctl kernel.perf_event_paranoid=1");
  }
  const int task = site.task == ::gettid() ? this_thread : site.task;
  const Error refusal =
      explain_open_failure(error, event, site.is_on_task() ? task : -1, privileges);
  return failure(Reason::permission, refusal.what(), refusal.fix());
}

Error not_countable(const EventSpec& event) {
  const u32 type = event.attr.type;
  const bool needs_core =
      type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW;
  const HardwareSupport hardware = probe_hardware();
  if (needs_core && std::ranges::none_of(hardware.pmus, &Pmu::is_core)) {
    return failure(
        Reason::unavailable,
        fmt::format("missing hardware: this host exposes no PMU to count {}{}", event.name,
                    hardware.in_virtual_machine ? " (it is a virtual machine)" : ""),
        "count a software event, such as page-faults or task-clock");
  }
  return failure(Reason::unavailable,
                 fmt::format("missing hardware: this host cannot count {}", event.name),
                 "check its terms and modifiers; 'addrtop list' shows what this host has");
}

[[noreturn]] void throw_refusal(int error, const EventSpec& event, const CounterSite& site) {
  if (error == EACCES || error == EPERM || error == ENOSYS) throw not_permitted(error, event, site);
  if (site.leader >= 0 && (error == EINVAL || error == E2BIG)) {
    throw failure(Reason::conflict,
                  fmt::format("no counter is left for {} in its group", event.name),
                  "use smaller groups, which then take turns (in a program, ADDRTOP_MULTIPLEX)");
  }
  if (error == ENOENT && site.is_cgroup) {
    throw failure("the cgroup is gone, or has no perf_event controller",
                  "if it exists, enable any controller in the root's cgroup.subtree_control");
  }
  if (error == ENOENT || error == ENODEV || error == EOPNOTSUPP || error == EINVAL) {
    throw not_countable(event);
  }
  const Error other = explain_open_failure(error, event, -1, current_privileges());
  const bool is_taken = error == EBUSY || error == ENOSPC;
  throw failure(is_taken ? Reason::conflict : other.reason(), other.what(), other.fix());
}

bool needs_no_counter(const Layout& layout, const Layout::Group& group) {
  return std::ranges::all_of(group.members, [&layout](std::size_t member) {
    const u32 type = layout.events()[member].attr.type;
    return type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT ||
           type == PERF_TYPE_BREAKPOINT;
  });
}

bool has_chosen_cpus(const Scope& scope) { return scope.target && !scope.target->cpus().empty(); }

std::vector<u32> cpus_to_open(const Layout& layout, const Layout::Group& group,
                              const Scope& scope) {
  const EventSpec& leader = layout.events()[group.members[0]];
  // On any other CPU the kernel would open the same box again, and multiply the total.
  if (group.reach == Reach::uncore) return leader.cpus;
  return cpus_of(leader, has_chosen_cpus(scope) ? scope.target->cpus() : online_cpus());
}

}  // namespace

rings::UniqueFd open_counter(const EventSpec& event, const CounterSite& site) {
  const bool leads = site.leader < 0;
  perf_event_attr attr = event.attr;
  attr.size = sizeof attr;
  attr.disabled = leads;
  attr.pinned = leads && attr.pinned != 0;
  attr.inherit = site.inherits;
  attr.enable_on_exec = leads && site.starts_at_exec;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  if (!site.inherits) attr.read_format |= PERF_FORMAT_GROUP;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (site.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  const long fd = ::syscall(SYS_perf_event_open, &attr, site.task, site.cpu, site.leader, flags);
  if (fd >= 0) return rings::UniqueFd(static_cast<int>(fd));
  if (errno != ESRCH) throw_refusal(errno, event, site);
  return {};
}

Counters::Counters(const Layout& layout, const Scope& scope)
    : words_(first_value_word + layout.events().size()),
      follows_tasks_(!scope.is_on_cpus() && !has_chosen_cpus(scope)) {
  open(layout, scope);
  is_single_group_ = readers_.size() == layout.events().size() && !readers_.empty() &&
                     readers_[0].events.size() == readers_.size() &&
                     readers_[0].first_value == first_value_word;
}

void Counters::try_out(const Layout& layout, const Scope& scope) {
  Counters trial;
  trial.is_trial_ = true;
  trial.open(layout, scope);
}

void Counters::open(const Layout& layout, const Scope& scope) {
  const auto is_uncore = [](const Layout::Group& group) { return group.reach == Reach::uncore; };
  if (!scope.is_on_cpus() && !std::ranges::all_of(layout.groups(), is_uncore)) {
    const auto take = [&](const std::vector<u32>& tids) { open_on_threads(layout, scope, tids); };
    if (is_trial_) {
      take(scope.list_threads());
    } else if (!take_settled_threads(scope, take)) {
      may_miss_threads_ = true;
    }
  }
  open_on_cpus(layout, scope);
}

void Counters::open_on_threads(const Layout& layout, const Scope& scope,
                               const std::vector<u32>& tids) {
  readers_.clear();
  std::optional<Error> refusal;
  bool has_any = false;
  for (const u32 tid : tids) {
    try {
      const bool is_alive = open_on_task(layout, scope, tid);
      if (!is_alive && !scope.target) {
        throw failure(Reason::not_found, "there is no running thread " + std::to_string(tid),
                      "name threads that are alive");
      }
      has_any = has_any || is_alive;
    } catch (const Error& error) {
      // Most users have a process, such as ssh-agent, that is closed even to themselves.
      if (!scope.is(Target::Kind::user) || error.reason() != Reason::permission) throw;
      refusal = error;
    }
    if (has_any && is_trial_ && scope.target) return;
  }
  may_miss_threads_ = refusal.has_value();
  if (has_any) return;
  throw refusal.value_or(failure(Reason::not_found, "the target has no running thread",
                                 "start it first, or name another"));
}

bool Counters::open_on_task(const Layout& layout, const Scope& scope, u32 tid) {
  CounterSite site{{.task = static_cast<int>(tid)}, scope.follows_children()};
  site.starts_at_exec = scope.is(Target::Kind::command);
  for (const Layout::Group& group : layout.groups()) {
    if (group.reach == Reach::uncore) continue;
    if (!has_chosen_cpus(scope) && group.reach != Reach::some_cores) {
      site.cpu = -1;
      if (!open_group(layout, group, site)) return false;
      continue;
    }
    for (const u32 cpu : cpus_to_open(layout, group, scope)) {
      site.cpu = static_cast<int>(cpu);
      if (!open_group(layout, group, site)) return false;
      if (!needs_no_counter(layout, group) && !open_stopwatch(group, site)) return false;
    }
  }
  return true;
}

void Counters::open_on_cpus(const Layout& layout, const Scope& scope) {
  rings::UniqueFd cgroup;
  if (scope.is(Target::Kind::cgroup)) {
    cgroup = rings::checked_fd(
        ::open(scope.target->cgroup_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        "open the cgroup");
  }
  for (const Layout::Group& group : layout.groups()) {
    const bool is_uncore = group.reach == Reach::uncore;
    if (!is_uncore && !scope.is_on_cpus()) continue;
    for (const u32 cpu : cpus_to_open(layout, group, scope)) {
      CounterSite site{{.cpu = static_cast<int>(cpu), .is_cgroup = cgroup && !is_uncore}};
      if (site.is_cgroup) site.task = cgroup.get();
      open_group(layout, group, site);
      if (is_trial_) break;
    }
  }
}

bool Counters::open_group(const Layout& layout, const Layout::Group& group, CounterSite site) {
  Due due = site.is_on_task() && site.cpu >= 0 ? Due::by_stopwatch : Due::while_enabled;
  if (needs_no_counter(layout, group)) due = Due::while_running;
  std::vector<Reader> opened;
  for (const std::size_t member : group.members) {
    EventSpec event = layout.events()[member];
    // The kernel pins whole groups, through their leader.
    event.attr.pinned = std::ranges::any_of(
        group.members, [&](std::size_t other) { return layout.events()[other].attr.pinned != 0; });
    Reader reader{open_counter(event, site), {}, 0, due, opened.empty(), site.inherits};
    if (!reader.fd) return false;
    if (site.inherits) {
      reader.events = {member};
    } else if (opened.empty()) {
      reader.events = group.members;
      reader.first_value = first_value_word;
    }
    if (opened.empty()) site.leader = reader.fd.get();
    opened.push_back(std::move(reader));
  }
  if (site.inherits && !site.starts_at_exec && !is_trial_) {
    control_event(site.leader, PERF_EVENT_IOC_ENABLE);
  }
  std::ranges::move(opened, std::back_inserter(readers_));
  return true;
}

bool Counters::open_stopwatch(const Layout::Group& group, const CounterSite& site) {
  rings::UniqueFd fd = open_counter(dummy_event("a stopwatch"), site);
  if (!fd) return false;
  if (site.inherits && !site.starts_at_exec) control_event(fd.get(), PERF_EVENT_IOC_ENABLE);
  readers_.push_back({std::move(fd), group.members, 0, Due::is_stopwatch, true, site.inherits});
  return true;
}

void Counters::enable() const {
  for (const Reader& reader : readers_) {
    if (reader.leads && !reader.inherits) control_event(reader.fd.get(), PERF_EVENT_IOC_ENABLE);
  }
}

// Backward, so that a stopwatch runs only while its events do.
void Counters::disable() const {
  for (auto reader = readers_.rbegin(); reader != readers_.rend(); ++reader) {
    if (reader->leads) control_event(reader->fd.get(), PERF_EVENT_IOC_DISABLE);
  }
}

void Counters::add_to(std::span<RawCount> counts) {
  for (const Reader& reader : readers_) {
    if (!reader.events.empty()) add(reader, fetch(reader) ? words_.data() : nullptr, counts);
  }
}

void Counters::add(const Reader& reader, const u64* words, std::span<RawCount> counts) {
  std::size_t value = reader.first_value;
  for (const std::size_t event : reader.events) {
    RawCount& count = counts[event];
    if (words == nullptr) {
      count.is_broken = true;
    } else if (reader.due == Due::is_stopwatch) {
      count.enabled += words[running_word];
    } else {
      count.value += words[value++];
      count.running += words[running_word];
      if (reader.due == Due::while_enabled) count.enabled += words[enabled_word];
      if (reader.due == Due::while_running) count.enabled += words[running_word];
    }
  }
}

}  // namespace addrtop::counting
