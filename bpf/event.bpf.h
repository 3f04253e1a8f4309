/* Turns a perf event's overflow into a sample. */
#pragma once

#include "extra.bpf.h"
#include "hit.bpf.h"
#include "ledger.h"
#include "sleepers.bpf.h"

/* Task storage has no capacity to run out of, and goes away with its thread. */
struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct at_ledger);
} ledgers SEC(".maps");

AT_INLINE void read_memory_fields(struct bpf_perf_event_data* ctx, struct at_sample* sample,
                                  __u32 traits) {
  struct at_ibs_raw raw = {};
  if (traits & AT_IS_IBS_FETCH) {
    if (read_ibs_raw(ctx, &raw, AT_IBS_FETCH_RAW_SIZE)) at_ibs_read_fetch(sample, &raw);
    return;
  }
  sample->latency = (__u32)read_weight(ctx);
  if (sample->latency != 0) sample->flags |= AT_HAS_LATENCY;
  const __u64 data_src = READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_DATA_SRC, data_src.val);
  if (at_op_of(data_src) != 0) at_set_data_src(sample, at_data_src_under(traits, data_src));
}

/* PEBS and IBS mark an exact ip in a bit that the CPU's flags never use. */
AT_INLINE bool is_marked_exact(struct bpf_perf_event_data* ctx) {
#if defined(__TARGET_ARCH_x86)
  enum { FLAGS = 18, PERF_EFLAGS_EXACT = 1 << 3 };
  return (ctx->regs[FLAGS] & PERF_EFLAGS_EXACT) != 0;
#else
  (void)ctx;
  return false;
#endif
}

/* IBS goes on in a virtual machine, whose addresses mean nothing in the task that runs it. */
AT_INLINE bool runs_guest(void) {
  enum { PF_VCPU = 1 };
  return (bpf_get_current_task_btf()->flags & PF_VCPU) != 0;
}

/* Inherited events do not keep attach cookies, so userspace puts the index in a spare attribute. */
AT_INLINE __u32 event_index(struct bpf_perf_event_data* ctx) {
  if (settings.event_count < 2) return 0;
  return READ_KERNEL_CONTEXT(ctx, event, attr.sig_data) % AT_MAX_EVENTS;
}

/* How many periods a hit at this moment stands for; 0 outside the slices. */
__noinline int slice_weight(struct at_cpu* state) {
  if (!state) return 0;
  /* Hits that a filter drops fill no ring, so a burst must itself have the budget checked. */
  enum { HITS_BETWEEN_CHECKS = 4096 };
  if (++state->counters.hits_in_target % HITS_BETWEEN_CHECKS == 0 && control.slice.end == AT_NEVER)
    control.tells_hit = 1;
  tell_reader(&control.tells_hit);
  if (!at_is_in_slice(&control.slice, bpf_ktime_get_ns())) return 0;
  return (int)at_weigh_hit(&control.slice, &state->tally);
}

AT_INLINE __u32 weight_of_hit(struct at_cpu* state) {
  return settings.is_sliced ? (__u32)slice_weight(state) : 1;
}

/* The weight of the current thread's fault, which has begun but is not yet counted. It is inlined,
 * since before Linux 6.8 the verifier checks a global function that a run never calls. */
AT_INLINE int weigh_fault(__u64 by_time) {
  struct task_struct* task = bpf_get_current_task_btf();
  struct at_ledger* ledger =
      bpf_task_storage_get(&ledgers, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!ledger) return (int)by_time;
  const __u64 weight = at_weigh_by_count(ledger, control.slice.start, faults_of(task) + 1, by_time);
  return weight < 0x7fffffff ? (int)weight : 0x7fffffff;
}

AT_INLINE void book_filtered_fault(const struct at_sample* sample) {
  if (!settings.keeps_ledgers) return;
  const __u32 id = member_id(current_ids());
  const __u64 weight = sample->period;
  __u64* sum = bpf_map_lookup_elem(&filtered_faults, &id);
  if (sum) {
    __sync_fetch_and_add(sum, weight);
  } else {
    bpf_map_update_elem(&filtered_faults, &id, &weight, BPF_NOEXIST);
  }
}

/* Each program that can make a sample starts here. Null if the hit is not the target's. */
AT_INLINE struct at_cpu* count_hit(__u32 cpu) {
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &cpu);
  if (!state) return 0;
  state->counters.runs++;
  return in_target() ? state : 0;
}

/* What takes a call is left for later, unless the filter needs it. */
AT_INLINE void begin_sample(struct bpf_perf_event_data* ctx, struct at_candidate* candidate,
                            __u32 cpu) {
  candidate->sample = sample_of_hit(ctx, cpu);
  if (settings.filter_wants & AT_WANT_IDS) add_ids(&candidate->sample);
  if (settings.filter_wants & AT_WANT_COMM) bpf_get_current_comm(candidate->comm, 16);
}

/* Adds what only kept samples need. Returns the count of execs that delivering them takes. */
AT_INLINE __u64 complete_sample(struct bpf_perf_event_data* ctx, struct at_candidate* candidate) {
  struct at_sample* sample = &candidate->sample;
  if (!(settings.filter_wants & AT_WANT_IDS)) add_ids(sample);
  add_cgroup(sample);
  add_extra_state(ctx, candidate);
  if (!settings.grouping.by_identity) return 0;
  bpf_get_current_comm(candidate->comm, 16);
  return bpf_get_current_task_btf()->self_exec_id;
}

AT_INLINE void finish_sample(struct bpf_perf_event_data* ctx, struct at_cpu* state, __u32 cpu) {
  deliver(state, cpu, &state->candidate, complete_sample(ctx, &state->candidate));
}

/* Every program returns 0, which keeps the sample out of perf's own ring. */
SEC("tailored_event")
int on_event(struct bpf_perf_event_data* ctx) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct at_cpu* state = count_hit(cpu);
  if (!state) return 0;
  __u32 weight = weight_of_hit(state);
  if (weight == 0) return 0;
  if (settings.keeps_ledgers) weight = weigh_fault(weight);

  struct at_sample* sample = &state->candidate.sample;
  begin_sample(ctx, &state->candidate, cpu);
  const __u32 event = event_index(ctx);
  const __u32 traits = settings.knows_traits ? settings.known_traits : control.traits[event];
  sample->period = (traits & AT_IS_UNWEIGHTED) ? weight : sample->period * weight;
  if (at_is_in_dropped_mode(traits, sample)) return 0;
  sample->event = event;
  sample->flags |= at_ip_role_of(traits | (is_marked_exact(ctx) ? AT_HAS_EXACT_IP : 0), sample);
  if (traits & AT_ONLY_STORES) sample->op = AT_OP_STORE;
  if (settings.want & AT_WANT_MEMORY_FIELDS) read_memory_fields(ctx, sample, traits);
  if (settings.want & AT_WANT_PAGE_SIZE) sample->page_shift = at_log2(read_page_size(ctx));
  const bool is_of_guest = (settings.want & AT_WANT_MEMORY_FIELDS) &&
                           (traits & (AT_IS_IBS_OP | AT_IS_IBS_FETCH)) && runs_guest();
  if (is_of_guest || at_is_unwanted_op(traits, sample)) {
    state->counters.seen++;
    state->counters.filtered++;
    return 0;
  }
  /* Where returns are guarded against speculation, a call costs more than a short filter. */
  const bool passes = settings.filter.term_count <= 1 ? apply_filter(state, &state->candidate)
                                                      : passes_filter(state, &state->candidate);
  if (!passes) {
    book_filtered_fault(sample);
    return 0;
  }
  if (!settings.defers_clock) sample->time = bpf_ktime_get_ns();
  const __u64 exec_count = complete_sample(ctx, &state->candidate);
  /* Without extra state few paths lead here, so the verifier can afford to do without the call. */
  if (settings.want & ~(AT_WANT_CGROUP | AT_WANT_FAULT_KIND | AT_WANT_MEMORY_FIELDS)) {
    deliver(state, cpu, &state->candidate, exec_count);
  } else {
    count_or_send(state, cpu, &state->candidate, exec_count);
  }
  return 0;
}
