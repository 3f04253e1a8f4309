/* Page faults can come a million times a second, and most are dropped by the filter, or added to a
 * row or a bundle that exists. This program does just those things, on a local sample, so that a
 * field which the run does not use is never worked out or stored. It hands any other hit to
 * on_event. */
#pragma once

#include "hit.bpf.h"

/* Holds on_event. */
struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} whole_pipeline SEC(".maps");

/* Returns the filter's verdict, or the term that comes next. */
AT_INLINE __u32 run_first_term(struct bpf_perf_event_data* ctx) {
  struct at_sample sample = sample_of_hit(ctx, bpf_get_smp_processor_id());
  if (settings.filter_wants & AT_WANT_IDS) add_ids(&sample);
  const __u64 no_comm[AT_COMM_WORDS] = {};
  return at_filter_step(&settings.filter, settings.filter.entry, &sample, no_comm, 0);
}

AT_INLINE bool add_to_present_row(struct bpf_perf_event_data* ctx, struct at_shortcut_lane* lane) {
  if (AT_SELDOM(lane->counting_tick != bpf_jiffies64())) return false;
  struct at_sample sample = {};
  add_ids(&sample);
  if (!(sample.flags & AT_HAS_PID)) return false;
  struct at_set* set = table_of(bpf_get_smp_processor_id());
  if (AT_SELDOM(!set)) return false;
  /* An event of page faults always asks for the address. */
  sample.addr = prepares_samples ? ctx->addr : read_addr(ctx);
  if (AT_SELDOM(sample.addr == 0)) return false;
  sample.flags = AT_EARLY_FIELDS; /* a constant, so that loading works out the row's shape */
  sample.time = AT_NEVER;         /* leaves the time of the row's first sample as it is */
  sample.period = ctx->sample_period;
  at_project(&settings.grouping, &sample);
  struct at_slot row;
  at_slot_from_sample(&row, &sample, 0);
  set += at_set_index(&settings.grouping, &row);
  if (!at_set_add(&settings.grouping, set, &row, lane->interval_start)) return false;
  lane->kept++;
  return true;
}

/* The bundle's first sample is a fault that on_event has made, so only a few fields can differ. */
AT_INLINE bool add_to_open_bundle(struct bpf_perf_event_data* ctx, struct at_shortcut_lane* lane) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &cpu);
  if (!state || control.threshold.enabled) return false;
  struct at_sample sample = sample_of_hit(ctx, cpu);
  add_ids(&sample);
  add_cgroup(&sample);
  sample.flags |= at_ip_role_of(AT_IS_FAULT, &sample);
  const struct at_sample* first = &state->bundle.first;
  if (sample.tid != first->tid || sample.pid != first->pid || sample.flags != first->flags ||
      sample.cgroup != first->cgroup || sample.period != first->period)
    return false;
  /* The reader takes a sample that is counted and has not arrived as one that is under way. */
  lane->kept++;
  sample.time = bpf_ktime_get_ns();
  if (add_brief(&state->bundle, &sample, AT_BRIEF_WORDS)) return true;
  lane->kept--;
  return false;
}

/* Returns whether the hit is dealt with. */
AT_INLINE bool takes_shortcut(struct bpf_perf_event_data* ctx) {
  if (AT_SELDOM(!*(volatile __u32*)&control.armed || control.scope != AT_SCOPE_ANY)) return false;
  struct at_shortcut_lane* lane = shortcut_lane_of(bpf_get_smp_processor_id());
  if (AT_SELDOM(!lane)) return false;
  /* This keeps clang from working out the lane's address again at each use. */
  asm volatile("" : "+r"(lane));
  const __u32 verdict = settings.filters_early ? run_first_term(ctx) : AT_FILTER_KEEP;
  if (verdict == AT_FILTER_DROP) {
    lane->dropped++;
    return true;
  }
  if (verdict != AT_FILTER_KEEP) return false;
  if (settings.counts_early) return add_to_present_row(ctx, lane);
  return settings.sends_early && add_to_open_bundle(ctx, lane);
}

SEC("tailored_event")
int try_shortcuts(struct bpf_perf_event_data* ctx) {
  if (AT_SELDOM(!takes_shortcut(ctx))) bpf_tail_call(ctx, &whole_pipeline, 0);
  return 0;
}
