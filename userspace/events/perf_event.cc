#include "events/perf_event.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "events/open_failure.h"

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

EventSpec dummy_event(std::string name) {
  EventSpec event{.name = std::move(name)};
  event.attr.type = PERF_TYPE_SOFTWARE;
  event.attr.config = PERF_COUNT_SW_DUMMY;
  event.attr.sample_type = PERF_SAMPLE_TIME;
  event.attr.sample_id_all = event.attr.exclude_kernel = event.attr.exclude_hv = 1;
  return event;
}

}  // namespace addrtop
