/* The state that follows a sample only on request. */
#pragma once

#include "context.bpf.h"
#include "pipeline.bpf.h"
#include "user_state.bpf.h"

enum { MAX_BLOCK_WORDS = 127, MAX_BRANCHES = 32, BRANCH_WORDS = 3 };

/* Where the next block's own words go, with room for the largest. */
AT_INLINE __u64* open_block(struct at_candidate* candidate) {
  /* All blocks together stay below half of the words, and the verifier can see this bound. */
  const __u32 used = *(volatile __u16*)&candidate->sample.extra_words % (AT_MAX_EXTRA_WORDS / 2);
  return &candidate->extra[used + 1];
}

AT_INLINE void close_block(struct at_candidate* candidate, __u64* block, __u32 kind, __u32 words) {
  block[-1] = at_extra_header(kind, words);
  candidate->sample.extra_words += 1 + words;
}

AT_INLINE void add_unless_zero(struct at_candidate* candidate, __u32 kind, __u64 value) {
  if (value == 0) return;
  __u64* block = open_block(candidate);
  block[0] = value;
  close_block(candidate, block, kind, 1);
}

AT_INLINE void add_chain(struct bpf_perf_event_data* ctx, struct at_candidate* candidate,
                         __u32 kind) {
  __u64* block = open_block(candidate);
  const __u64 side = kind == AT_EXTRA_USER_CHAIN ? BPF_F_USER_STACK : 0;
  const long bytes = bpf_get_stack(ctx, block, MAX_BLOCK_WORDS * 8, side);
  if (bytes >= 8) close_block(candidate, block, kind, (__u64)bytes / 8);
}

/* `registers` is a frame in the kernel. Returns a copy of it that lasts until the next block. */
AT_INLINE const __u64* add_register_block(struct at_candidate* candidate, __u32 kind,
                                          const void* registers) {
  __u64* block = open_block(candidate);
  __u64* frame = block + 1 + GENERAL_REGISTER_COUNT;
  if (bpf_probe_read_kernel(frame, AT_REGISTER_WORDS * 8, registers) != 0) return 0;
  block[0] = AT_GENERAL_REGISTERS;
  order_registers(block + 1, frame);
  close_block(candidate, block, kind, 1 + GENERAL_REGISTER_COUNT);
  return frame;
}

AT_INLINE void add_registers(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  add_register_block(candidate, AT_EXTRA_REGISTERS,
                     BPF_CORE_READ((struct bpf_perf_event_data_kern*)ctx, regs));
}

/* For each CPU, the time by which its whole copies of stacks are within their ration. */
struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} stacks_paid_until SEC(".maps");

/* A burst of whole copies may take as much of the ring as wakes its reader. */
AT_INLINE bool can_afford_whole_stack(void) {
  if (!(settings.want & AT_WANT_RATIONED_STACK)) return true;
  const __u32 only = 0;
  __u64* paid_until = bpf_map_lookup_elem(&stacks_paid_until, &only);
  if (!paid_until) return false;
  const __u64 ns_for_each = settings.is_sliced ? 2000000 : 400000;
  const __u64 burst = settings.wakeup_bytes / (AT_MAX_EXTRA_WORDS * 8);
  const __u64 time = bpf_ktime_get_ns();
  if (*paid_until > time + burst * ns_for_each) return false;
  *paid_until = (*paid_until > time ? *paid_until : time) + ns_for_each;
  return true;
}

/* It takes all the room that is left, so no block can follow it. The registers are those with which
 * the task entered the kernel: unlike a precise event's own, they match the stack. */
__noinline int add_user_stack(struct at_candidate* candidate) {
  __u64 end = main_stack_end();
  if (!candidate || end == 0) return 0;
  const __u64* frame =
      add_register_block(candidate, AT_EXTRA_USER_REGISTERS,
                         (const void*)bpf_task_pt_regs(bpf_get_current_task_btf()));
  if (!frame) return 0;
  candidate->sample.flags |= AT_CHAIN_BROKEN; /* until it is unwound */
  const __u64 end_of_top = frame[FRAME_SP] + AT_STACK_TOP_WORDS * 8 - 1;
  if (!can_afford_whole_stack() && (end < frame[FRAME_SP] || end > end_of_top)) end = end_of_top;
  __u64* block = open_block(candidate);
  const __u64 first = *(volatile __u16*)&candidate->sample.extra_words + 1;
  const __u64 after = copy_stack(candidate->extra, first, AT_MAX_EXTRA_WORDS, frame[FRAME_SP], end);
  close_block(candidate, block, AT_EXTRA_USER_STACK, after - first);
  return 0;
}

AT_INLINE void add_branches(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  __u64* block = open_block(candidate);
  const long bytes = bpf_read_branch_records(ctx, block, MAX_BRANCHES * BRANCH_WORDS * 8, 0);
  if (bytes <= 0) return;
  if (!(settings.want & AT_WANT_BRANCHES_AS_CHAIN)) {
    close_block(candidate, block, AT_EXTRA_BRANCHES, (__u64)bytes / 8);
    return;
  }
  /* The branches are the calls that have not returned, so where they come from are the callers. */
  const __u64 innermost_call = block[0];
  block[0] = (candidate->sample.flags & AT_IN_KERNEL) ? block[1] : candidate->sample.ip;
  block[1] = innermost_call;
#pragma unroll
  for (int i = 1; i < MAX_BRANCHES; i++) block[1 + i] = block[i * BRANCH_WORDS];
  close_block(candidate, block, AT_EXTRA_USER_CHAIN, 1 + (__u64)bytes / 8 / BRANCH_WORDS);
}

AT_INLINE void add_latencies(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  const __u32 traits = control.traits[candidate->sample.event % AT_MAX_EVENTS];
  /* Without the first part, the driver has not written the second either. */
  if ((traits & AT_TIMES_INSTRUCTION) && (candidate->sample.flags & AT_HAS_LATENCY)) {
    add_unless_zero(candidate, AT_EXTRA_INSTRUCTION_LATENCY, (__u16)(read_weight(ctx) >> 32));
  }
  struct at_ibs_raw raw = {};
  if ((traits & AT_IS_IBS_OP) && read_ibs_raw(ctx, &raw, sizeof raw)) {
    add_unless_zero(candidate, AT_EXTRA_TRANSLATION_LATENCY, at_ibs_translation_latency(&raw));
  }
}

AT_INLINE void add_extra_state(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  if (settings.want & AT_WANT_CHAIN) {
    if (candidate->sample.flags & AT_IN_KERNEL) add_chain(ctx, candidate, AT_EXTRA_KERNEL_CHAIN);
    add_chain(ctx, candidate, AT_EXTRA_USER_CHAIN);
  }
  if (settings.want & AT_WANT_BRANCHES) add_branches(ctx, candidate);
  if (settings.want & AT_WANT_REGISTERS) add_registers(ctx, candidate);
  if (settings.want & AT_WANT_LATENCIES) add_latencies(ctx, candidate);
  if (settings.want & AT_WANT_PHYS_ADDR) {
    add_unless_zero(candidate, AT_EXTRA_PHYS_ADDR,
                    READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_PHYS_ADDR, phys_addr));
  }
  if (settings.want & AT_WANT_TRANSACTION) {
    add_unless_zero(candidate, AT_EXTRA_TRANSACTION,
                    READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_TRANSACTION, txn));
  }
  if (settings.want & AT_WANT_USER_STACK) add_user_stack(candidate);
}
