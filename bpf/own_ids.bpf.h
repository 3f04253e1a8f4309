/* The current task's numbers in addrtop's pid namespace, without reading a kernel type. */
#pragma once

#include "kernel_types.bpf.h"
#include "shared.h"

/* Of that namespace; 0 for the initial one. */
AT_SETTING __u64 namespace_device = 0;
AT_SETTING __u64 namespace_inode = 0;

/* The pid in the upper half and the tid in the lower. Unless ours is the initial namespace, 0 for a
 * task in any other. */
AT_INLINE __u64 own_ids(void) {
  if (namespace_inode == 0) return bpf_get_current_pid_tgid();
  struct bpf_pidns_info ours;
  if (bpf_get_ns_current_pid_tgid(namespace_device, namespace_inode, &ours, sizeof ours) != 0)
    return 0;
  return (__u64)ours.tgid << 32 | ours.pid;
}
