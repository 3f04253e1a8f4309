/* Notices the page faults that sleep, at a cost for each context switch and none for each fault. So
 * a budget can pause the common faults, and still see the slow ones. */
#pragma once

#include "target.bpf.h"

struct at_sleeper sleepers[AT_SLEEPERS] = {};

enum { TASK_SLEEPS = 0x3, TASK_IS_FREEZING = 1 << 23 };

/* The first of the places that a task may have. */
AT_INLINE struct at_sleeper* places_of(__u64 task) {
  return &sleepers[(task * AT_GOLDEN_RATIO >> 32) % (AT_SLEEPERS / AT_SLEEPER_WAYS) *
                   AT_SLEEPER_WAYS];
}

/* Null if the task has no place. */
AT_INLINE struct at_sleeper* sleeper_of(__u64 task) {
  struct at_sleeper* places = places_of(task);
#pragma unroll
  for (int way = 0; way < AT_SLEEPER_WAYS; way++) {
    if (places[way].task == task) return &places[way];
  }
  return 0;
}

/* Null if all of the task's places are taken. */
AT_INLINE struct at_sleeper* free_place_for(__u64 task, __u64 now) {
  struct at_sleeper* places = places_of(task);
#pragma unroll
  for (int way = 0; way < AT_SLEEPER_WAYS; way++) {
    const __u64 woke_at = places[way].woke_at;
    if (places[way].task == 0 || (woke_at != 0 && woke_at + AT_LONGEST_WAKING_NS < now))
      return &places[way];
  }
  return 0;
}

AT_INLINE __u64 faults_of(const struct task_struct* task) { return task->min_flt + task->maj_flt; }

/* Whether the task came into the kernel by an exception or an interrupt, and not by a system call.
 */
AT_INLINE bool is_outside_system_call(const __u64* frame) {
#if defined(__TARGET_ARCH_x86)
  enum { ORIG_AX = 15 };
  return frame[ORIG_AX] == ~0ULL;
#else
  enum { SYSCALLNO = 35 };
  return *(const int*)&frame[SYSCALLNO] == -1;
#endif
}

/* Runs at sched_switch. */
SEC("tailored_hook")
int watch_switch(struct bpf_raw_tracepoint_args* ctx) {
  enum { IS_PREEMPTED, PREVIOUS, NEXT };
  const __u32 lane = bpf_get_smp_processor_id();
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &lane);
  if (state) state->counters.switches++;
  struct at_sleeper* woken = sleeper_of(ctx->args[NEXT]);
  if (woken && woken->woke_at == 0) woken->woke_at = bpf_ktime_get_ns();

  struct task_struct* task = bpf_get_current_task_btf();
  if (ctx->args[IS_PREEMPTED] || !(task->__state & TASK_SLEEPS)) return 0;
  const __u64* frame = (const __u64*)bpf_task_pt_regs(task);
  if (!is_outside_system_call(frame) || (task->jobctl & TASK_IS_FREEZING) || !in_target()) return 0;

  const __u64 now = bpf_ktime_get_ns();
  const __u64 address = ctx->args[PREVIOUS];
  struct at_sleeper* sleeper = sleeper_of(address);
  const bool is_own = sleeper != 0;
  if (!is_own) sleeper = free_place_for(address, now);
  if (!sleeper) {
    if (state) state->counters.crowded_sleepers++;
    return 0;
  }
  if (!is_own || sleeper->faults != faults_of(task) || sleeper->sleeps + 1 != task->nvcsw ||
      sleeper->ip != frame[AT_IP_REGISTER])
    sleeper->since = now;
  sleeper->woke_at = 0;
  sleeper->faults = faults_of(task);
  sleeper->sleeps = task->nvcsw;
  sleeper->ip = frame[AT_IP_REGISTER];
  sleeper->task = address;
  tell_reader(&control.tells_sleep);
  return 0;
}

/* When the fault that has just ended at `ip` first fell asleep; 0 if it was not seen to. */
AT_INLINE __u64 take_sleep(__u64 ip) {
  struct at_sleeper* sleeper = sleeper_of(bpf_get_current_task());
  if (!sleeper) return 0;
  const struct task_struct* task = bpf_get_current_task_btf();
  const bool is_this_fault =
      sleeper->faults + 1 == faults_of(task) && sleeper->sleeps == task->nvcsw && sleeper->ip == ip;
  const __u64 since = sleeper->since;
  sleeper->task = 0;
  tell_reader(&control.tells_sleep);
  return is_this_fault ? since : 0;
}
