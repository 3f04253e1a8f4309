#include "system/privileges.h"

#include <fmt/format.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "system/system_files.h"

namespace addrtop {
namespace {

constexpr const char* paranoia_setting = "/proc/sys/kernel/perf_event_paranoid";

// Not from /proc, or a lack of descriptors would pass for a lack of capabilities.
u64 effective_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  ::syscall(SYS_capget, &header, sets.data());
  return u64{sets[1].effective} << 32 | sets[0].effective;
}

// Called with nonsense, the kernel itself finds that out before it looks at privileges.
bool is_intercepted(long result) { return result >= 0 || (errno != EINVAL && errno != EFAULT); }

Error blocked_by_seccomp(std::string_view call) {
  return failure(Reason::permission,
                 fmt::format("a seccomp filter blocks the {} system call", call),
                 fmt::format("allow {} in the container's seccomp profile or the unit's "
                             "SystemCallFilter, or run addrtop on the host",
                             call));
}

}  // namespace

Privileges current_privileges() {
  const u64 effective = effective_capabilities();
  const std::string users = read_setting("/proc/self/uid_map");
  Privileges privileges;
  privileges.sys_admin = (effective >> CAP_SYS_ADMIN & 1) != 0;
  privileges.bpf = (effective >> CAP_BPF & 1) != 0;
  privileges.perfmon = (effective >> CAP_PERFMON & 1) != 0;
  privileges.ipc_lock = (effective >> CAP_IPC_LOCK & 1) != 0;
  privileges.in_user_namespace = !users.empty() && !users.ends_with(" 4294967295");
  const std::string paranoid = read_setting(paranoia_setting);
  if (!paranoid.empty()) privileges.perf_event_paranoid = std::stoi(paranoid);
  privileges.has_seccomp_filter = ::prctl(PR_GET_SECCOMP) > 0;
  if (privileges.has_seccomp_filter) {
    privileges.seccomp_blocks_perf =
        is_intercepted(::syscall(SYS_perf_event_open, nullptr, 0, 0, 0, ~0UL));
    privileges.seccomp_blocks_bpf = is_intercepted(::syscall(SYS_bpf, 0xfff, nullptr, 0));
  }
  return privileges;
}

std::optional<Error> obstacle_to_bpf(const Privileges& privileges) {
  if (privileges.seccomp_blocks_bpf) return blocked_by_seccomp("bpf");
  if (privileges.in_user_namespace) {
    return failure(Reason::permission,
                   "missing capability: inside a user namespace, CAP_BPF does not count",
                   "run addrtop on the host, or in a container that shares the host's users");
  }
  if (privileges.sys_admin || (privileges.bpf && privileges.perfmon)) return {};
  std::string_view missing = "CAP_BPF and CAP_PERFMON";
  if (privileges.bpf != privileges.perfmon) missing = privileges.bpf ? "CAP_PERFMON" : "CAP_BPF";
  return failure(Reason::permission,
                 fmt::format("missing capability: loading the BPF programs needs {}", missing),
                 "run it with sudo, grant them with setcap, or use --path mmap");
}

std::optional<Error> obstacle_to_perf(const Privileges& privileges, bool on_whole_cpus) {
  if (privileges.seccomp_blocks_perf) return blocked_by_seccomp("perf_event_open");
  if (!privileges.perf_event_paranoid) {
    if (::access(paranoia_setting, F_OK) == 0) return {};  // then the kernel will tell
    return failure("this kernel has no perf events", "use one built with CONFIG_PERF_EVENTS");
  }
  const int paranoid = *privileges.perf_event_paranoid;
  const bool capable = !privileges.in_user_namespace;
  if ((capable && privileges.sys_admin) || paranoid <= 0) return {};
  if (paranoid >= 3) {
    return failure(Reason::permission,
                   fmt::format("kernel.perf_event_paranoid is {}, which leaves perf events to "
                               "CAP_SYS_ADMIN alone; CAP_PERFMON is not enough",
                               paranoid),
                   "run it with sudo, or: sysctl kernel.perf_event_paranoid=2");
  }
  if (!on_whole_cpus || (capable && privileges.perfmon)) return {};
  return failure(
      Reason::permission,
      fmt::format(
          "missing capability: kernel.perf_event_paranoid is {}, so sampling whole CPUs or cgroups "
          "needs CAP_PERFMON",
          paranoid),
      "run it with sudo, or sample your own process with -p or -- COMMAND");
}

bool may_sample_kernel(const Privileges& privileges) {
  return may_watch_cpus(privileges) || privileges.perf_event_paranoid <= 1;
}

Error explain_uring_failure(int error, const Privileges& privileges) {
  const std::string fix = "use --io epoll or --io auto, which write the same file";
  const std::string disabled = read_setting("/proc/sys/kernel/io_uring_disabled");
  if (error == EPERM && (disabled == "2" || (disabled == "1" && !privileges.sys_admin))) {
    return failure("io_uring is turned off by kernel.io_uring_disabled", fix);
  }
  if (privileges.has_seccomp_filter && (error == EPERM || error == ENOSYS || error == EACCES)) {
    return failure(Reason::permission, "a seccomp filter blocks io_uring", fix);
  }
  if (error == EOPNOTSUPP) return failure("this kernel's io_uring lacks multishot polls", fix);
  return failure("io_uring is not available: " + errno_text(error), fix);
}

}  // namespace addrtop
