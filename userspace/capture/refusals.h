#pragma once

#include <optional>

#include "events/event_spec.h"
#include "model/error.h"

// The kernel answers many different refusals with the same errno. This tells them apart.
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

// Each gives the reason why sampling cannot work with these privileges, if there is one.
std::optional<Error> obstacle_to_bpf(const Privileges& privileges);
std::optional<Error> obstacle_to_perf(const Privileges& privileges, bool on_whole_cpus);

bool may_sample_kernel(const Privileges& privileges);
// As opposed to single tasks.
inline bool may_watch_cpus(const Privileges& privileges) {
  return !obstacle_to_perf(privileges, true);
}

// `task` is -1 for an event on a whole CPU.
Error explain_open_failure(int error, const EventSpec& event, int task,
                           const Privileges& privileges);
Error explain_uring_failure(int error, const Privileges& privileges);

}  // namespace addrtop
