/* Turns a perf event's overflow into a sample. */
#pragma once

#include "target.bpf.h"

/* Plain loads where the kernel allows them; on Linux 6.1, probe reads. */
#define READ_KERNEL_CONTEXT(ctx, pointer, member)                                       \
  (bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_cast_to_kern_ctx)         \
       ? ((struct bpf_perf_event_data_kern*)bpf_cast_to_kern_ctx(ctx))->pointer->member \
       : BPF_CORE_READ((struct bpf_perf_event_data_kern*)(ctx), pointer, member))

/* A field that the driver did not flag holds stack garbage on Linux 6.1; 0 stands for unknown. */
#define READ_SAMPLE_FIELD(ctx, flag, member)               \
  ((READ_KERNEL_CONTEXT(ctx, data, sample_flags) & (flag)) \
       ? READ_KERNEL_CONTEXT(ctx, data, member)            \
       : 0)

enum { MAX_CHAIN_FRAMES = 127 };

AT_INLINE __u64 read_addr(struct bpf_perf_event_data* ctx) {
  return READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_ADDR, addr);
}

AT_INLINE __u64 read_page_size(struct bpf_perf_event_data* ctx) {
  return READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_DATA_PAGE_SIZE, data_page_size);
}

AT_INLINE void read_memory_fields(struct bpf_perf_event_data* ctx, struct at_sample* sample) {
  /* Drivers fill only parts of the upper half; the access's latency is the lower one. */
  sample->latency = (__u32)READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_WEIGHT_TYPE, weight.full);
  if (sample->latency != 0) sample->flags |= AT_HAS_LATENCY;
  const __u64 data_src = READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_DATA_SRC, data_src.val);
  if (at_op_of(data_src) != 0) at_set_data_src(sample, data_src);
}

AT_INLINE __u32 event_index(struct bpf_perf_event_data* ctx) {
  if (settings.event_count < 2) return 0;
  const __u32 type = READ_KERNEL_CONTEXT(ctx, event, attr.type);
  const __u64 config = type == PERF_TYPE_BREAKPOINT ? READ_KERNEL_CONTEXT(ctx, event, attr.bp_addr)
                                                    : READ_KERNEL_CONTEXT(ctx, event, attr.config);
  for (__u32 index = 1; index < AT_MAX_EVENTS && index < settings.event_count; index++) {
    if (control.events[index].type == type && control.events[index].config == config) return index;
  }
  return 0;
}

/* Fills what every event has. The clock is left for later, since the filter never needs it. */
AT_INLINE void begin_sample(struct bpf_perf_event_data* ctx, struct at_candidate* candidate,
                            __u32 cpu, __u64 ids) {
  struct at_sample* sample = &candidate->sample;
  const __u64 ip = ctx->regs[AT_IP_REGISTER];
  const __u64 addr = read_addr(ctx);
  __u32 flags = AT_HAS_TIME | AT_HAS_CPU | AT_HAS_IP | AT_HAS_PERIOD | (ip >> 63) * AT_IN_KERNEL;
  if (addr != 0) flags |= AT_HAS_ADDR;
  if (!settings.pid_namespace || ids != 0) flags |= AT_HAS_PID | AT_HAS_TID;
  *sample = (struct at_sample){
      .flags = flags,
      .cpu = cpu,
      .pid = ids >> 32,
      .tid = (__u32)ids,
      .ip = ip,
      .addr = addr,
      .period = ctx->sample_period,
  };
  if (settings.filter_wants & AT_WANT_COMM) bpf_get_current_comm(candidate->comm, 16);
}

/* Returns the number of words that the block took. */
AT_INLINE __u32 read_chain(struct bpf_perf_event_data* ctx, __u64* block, __u32 kind) {
  const __u64 side = kind == AT_EXTRA_USER_CHAIN ? BPF_F_USER_STACK : 0;
  const long bytes = bpf_get_stack(ctx, block + 1, MAX_CHAIN_FRAMES * 8, side);
  if (bytes < 8) return 0;
  const __u32 frames = (bytes / 8) & MAX_CHAIN_FRAMES;
  block[0] = at_extra_header(kind, frames);
  return frames + 1;
}

/* Adds what only kept samples need, and sends the sample on. */
AT_INLINE void finish_sample(struct bpf_perf_event_data* ctx, struct at_cpu* state, __u32 cpu) {
  struct at_candidate* candidate = &state->candidate;
  struct at_sample* sample = &candidate->sample;
  if (settings.want & AT_WANT_CGROUP) {
    sample->cgroup = bpf_get_current_cgroup_id();
    sample->flags |= AT_HAS_CGROUP;
  }
  if (settings.want & AT_WANT_CHAIN) {
    __u32 words = 0;
    if (sample->flags & AT_IN_KERNEL) {
      words = read_chain(ctx, candidate->extra, AT_EXTRA_KERNEL_CHAIN);
    }
    sample->extra_words = words + read_chain(ctx, candidate->extra + words, AT_EXTRA_USER_CHAIN);
  }
  __u64 exec_count = 0;
  if (settings.grouping.by_identity) {
    bpf_get_current_comm(candidate->comm, 16);
    exec_count = bpf_get_current_task_btf()->self_exec_id;
  }
  deliver(state, cpu, candidate, exec_count);
}

/* Every program returns 0, which keeps the sample out of perf's own ring. */
SEC("perf_event")
int on_event(struct bpf_perf_event_data* ctx) {
  const __u32 cpu = bpf_get_smp_processor_id();
  const __u32 lane = cpu;
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &lane);
  if (!state) return 0;
  state->counters.runs++;
  const __u64 ids = current_ids();
  if (!in_target(ids)) return 0;

  struct at_sample* sample = &state->candidate.sample;
  begin_sample(ctx, &state->candidate, cpu, ids);
  const __u32 event = event_index(ctx) % AT_MAX_EVENTS;
  sample->event = event;
  sample->op = control.events[event].op;
  if (settings.want & AT_WANT_MEMORY_FIELDS) read_memory_fields(ctx, sample);
  if (!passes_filter(state, &state->candidate)) return 0;
  sample->time = bpf_ktime_get_ns();
  finish_sample(ctx, state, cpu);
  return 0;
}
