#pragma once

#include <sys/resource.h>

#include <optional>

#include "model/error.h"

// What this process may do. The kernel answers many different refusals with the same errno, and
// these facts tell them apart.
namespace addrtop {

struct Privileges {
  bool sys_admin = false;
  bool bpf = false;
  bool perfmon = false;
  bool ipc_lock = false;
  bool in_user_namespace = false;  // where capabilities count for neither BPF nor perf
  std::optional<int> perf_event_paranoid;
  bool seccomp_blocks_perf = false;
  bool seccomp_blocks_bpf = false;
  bool has_seccomp_filter = false;
};

Privileges current_privileges();

// Each obstacle is the reason why sampling cannot work with these privileges, if there is one.
std::optional<Error> obstacle_to_bpf(const Privileges& privileges);
std::optional<Error> obstacle_to_perf(const Privileges& privileges, bool on_whole_cpus);

bool may_sample_kernel(const Privileges& privileges);
// Whether events may be opened on whole CPUs, and not only on single tasks.
inline bool may_watch_cpus(const Privileges& privileges) {
  return !obstacle_to_perf(privileges, true);
}

Error explain_uring_failure(int error, const Privileges& privileges);

// Each event of each thread takes a descriptor, and so does each binary in use. For the program,
// after it has forked its command; the library leaves its host's limits alone.
inline void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace addrtop
