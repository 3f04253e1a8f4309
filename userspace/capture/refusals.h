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
  bool in_user_namespace = false;  // where capabilities count for neither BPF nor perf
  std::optional<int> perf_event_paranoid;
  bool seccomp_blocks_perf = false;
  bool seccomp_blocks_bpf = false;
  bool has_seccomp_filter = false;
};

Privileges current_privileges();

// Each gives the reason why sampling cannot work with these privileges, if there is one.
std::optional<Error> obstacle_to_bpf(const Privileges& privileges);
std::optional<Error> obstacle_to_perf(const Privileges& privileges);

Error explain_open_failure(int error, const EventSpec& event, const Privileges& privileges);
Error explain_uring_failure(int error, const Privileges& privileges);

}  // namespace addrtop
