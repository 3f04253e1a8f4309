/* Reads the fields that a hit of any event has. */
#pragma once

#include "context.bpf.h"
#include "target.bpf.h"

AT_INLINE struct at_sample sample_of_hit(struct bpf_perf_event_data* ctx, __u32 cpu) {
  const __u64 ip = ctx->regs[AT_IP_REGISTER];
  const __u64 addr = read_addr(ctx);
  __u32 flags = AT_HAS_TIME | AT_HAS_CPU | AT_HAS_IP | AT_HAS_PERIOD | (ip >> 63) * AT_IN_KERNEL;
  if (addr != 0) flags |= AT_HAS_ADDR;
  return (struct at_sample){
      .flags = flags,
      .cpu = cpu,
      .ip = ip,
      .addr = addr,
      .period = ctx->sample_period,
  };
}

AT_INLINE void add_ids(struct at_sample* sample) {
  const __u64 ids = current_ids();
  sample->pid = ids >> 32;
  sample->tid = (__u32)ids;
  if (!settings.pid_namespace || ids != 0) sample->flags |= AT_HAS_PID | AT_HAS_TID;
}

AT_INLINE void add_cgroup(struct at_sample* sample) {
  if (!(settings.want & AT_WANT_CGROUP)) return;
  sample->cgroup = task_to_read(bpf_get_current_task_btf())->cgroups->dfl_cgrp->kn->id;
  sample->flags |= AT_HAS_CGROUP;
}
