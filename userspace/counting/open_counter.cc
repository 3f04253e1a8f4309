#include "counting/open_counter.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>

#include "events/hardware.h"
#include "events/open_failure.h"
#include "model/error.h"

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

}  // namespace addrtop::counting
