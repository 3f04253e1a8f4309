#include "events/perf_event.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>

#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {

rings::UniqueFd open_event(EventSpec& event, const EventSite& site) {
  perf_event_attr attr = event.attr;
  attr.size = sizeof attr;
  attr.disabled = 1;
  attr.inherit = event.follows_children && site.is_on_task() && site.task != this_thread;
  attr.enable_on_exec = site.starts_at_exec;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (site.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  while (true) {
    const long fd = ::syscall(SYS_perf_event_open, &attr, site.task, site.cpu, site.leader, flags);
    if (fd >= 0) {
      event.attr.precise_ip = attr.precise_ip;
      return rings::UniqueFd(static_cast<int>(fd));
    }
    const int error = errno;
    if (error == ESRCH) return {};
    if (error == ENOENT && site.is_cgroup && attr.type == PERF_TYPE_SOFTWARE) {
      throw failure("the cgroup is gone, or has no perf_event controller",
                    "if it exists, enable any controller in the root's cgroup.subtree_control");
    }
    if ((error != EINVAL && error != EOPNOTSUPP) || attr.precise_ip <= event.least_precision) {
      throw explain_open_failure(error, event, site.is_on_task() ? site.task : -1,
                                 current_privileges());
    }
    attr.precise_ip = (attr.precise_ip - 1) & 3;
  }
}

void control_event(int event, unsigned long request, int argument) {
  if (::ioctl(event, request, argument) != 0) rings::throw_system_error(errno, "perf event ioctl");
}

void change_period(int event, u64 period) {
  if (::ioctl(event, PERF_EVENT_IOC_PERIOD, &period) != 0)
    rings::throw_system_error(errno, "perf event ioctl");
}

EventReading read_event(const OpenEvent& event) {
  std::array<u64, 4> words{};
  if (::read(event.fd.get(), words.data(), sizeof words) <= 0) return {};
  std::size_t next = 1;
  const auto part = [&](u64 format) {
    return (event.spec->attr.read_format & format) != 0 ? words.at(next++) : 0;
  };
  return {words[0], part(PERF_FORMAT_TOTAL_TIME_ENABLED), part(PERF_FORMAT_TOTAL_TIME_RUNNING),
          part(PERF_FORMAT_LOST)};
}

EventSpec dummy_event(std::string name) {
  EventSpec event{.name = std::move(name)};
  event.attr.type = PERF_TYPE_SOFTWARE;
  event.attr.config = PERF_COUNT_SW_DUMMY;
  event.attr.sample_type = PERF_SAMPLE_TIME;
  event.attr.sample_id_all = event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  return event;
}

Error explain_open_failure(int error, const EventSpec& event, int task,
                           const Privileges& privileges) {
  const perf_event_attr& attr = event.attr;
  if (error == EACCES || error == EPERM || error == ENOSYS || privileges.seccomp_blocks_perf) {
    if (auto obstacle = obstacle_to_perf(privileges, task < 0)) return std::move(*obstacle);
    if (task > 0 && !may_watch_cpus(privileges)) {
      return failure(
          Reason::permission,
          fmt::format("missing capability: task {} is another user's, or a set-id program", task),
          "run it with sudo or CAP_PERFMON, or sample a process of your own");
    }
    return failure(Reason::permission,
                   fmt::format("the kernel refuses {} although the privileges suffice: {}",
                               event.name, errno_text(error)),
                   "look for SELinux, AppArmor or lockdown messages in the kernel log");
  }
  if (error == EBUSY) {
    return failure(Reason::conflict,
                   "another program has the hardware of " + event.name + " to itself",
                   "stop other profilers");
  }
  if (error == EMFILE || error == ENFILE) {
    return failure("too many open files for the events",
                   "raise the limit with ulimit -n, or narrow the CPUs with -C");
  }
  if (error == ENOSPC && attr.type == PERF_TYPE_BREAKPOINT) {
    return failure(Reason::conflict, "no debug register is free for " + event.name,
                   "watch fewer addresses (x86-64 has four), and detach debuggers");
  }
  if (error == ENOENT || error == ENODEV || error == EOPNOTSUPP || error == ENXIO) {
    return failure(
        Reason::unavailable,
        fmt::format("missing hardware: this host cannot sample {} (common in virtual machines)",
                    event.name),
        "use --source faults or a software event; 'addrtop doctor' says what works here");
  }
  const auto fastest = parse_integer(read_setting("/proc/sys/kernel/perf_event_max_sample_rate"));
  if (error == EINVAL && attr.freq != 0 && fastest && attr.sample_freq > *fastest) {
    return usage_error(
        fmt::format("a rate of {} is above kernel.perf_event_max_sample_rate", attr.sample_freq),
        fmt::format("give -F {} or less", *fastest));
  }
  return failure(fmt::format("cannot open the event {}: {}", event.name, errno_text(error)),
                 "check its period and modifiers; 'addrtop doctor' says what works here");
}

}  // namespace addrtop
