#include "capture/perf_event.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <ctime>

#include "capture/refusals.h"

namespace addrtop {

rings::UniqueFd open_event(const EventSpec& event, const EventSite& site) {
  perf_event_attr attr = event.attr;
  attr.size = sizeof attr;
  attr.disabled = 1;
  attr.inherit = site.task >= 0 && !site.is_cgroup;
  attr.enable_on_exec = site.starts_at_exec;
  // The clock of bpf_ktime_get_ns. Events that share a ring must also share it.
  attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  const unsigned long flags = PERF_FLAG_FD_CLOEXEC | (site.is_cgroup ? PERF_FLAG_PID_CGROUP : 0);
  const long fd = ::syscall(SYS_perf_event_open, &attr, site.task, site.cpu, -1, flags);
  if (fd >= 0) return rings::UniqueFd(static_cast<int>(fd));
  const int error = errno;
  if (error == ESRCH) return {};
  throw explain_open_failure(error, event, current_privileges());
}

void control_event(const rings::UniqueFd& event, unsigned long request, int argument) {
  if (::ioctl(event.get(), request, argument) != 0)
    rings::throw_system_error(errno, "perf event ioctl");
}

}  // namespace addrtop
