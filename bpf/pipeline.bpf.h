/* What happens to every sample, live or replayed: filter, then table or ring, and the counts. */
#pragma once

#include "bundle.bpf.h"
#include "control.h"
#include "kernel_types.bpf.h"

const volatile struct at_settings settings = {};
struct at_control control = {};
struct at_shortcut_lane shortcut_lanes[AT_SHORTCUT_LANES] = {};

/* Userspace sizes the three maps below. A lane is a CPU, or the single producer of a replay. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct at_cpu);
} lanes SEC(".maps");

/* Each lane has two values, its banks, and each of those is all the sets of a table. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct at_set));
} tables SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} rings SEC(".maps");

enum { THRASH_WINDOW = 4096, BYPASS_SAMPLES = 16 * THRASH_WINDOW };

AT_INLINE bool ring_send(struct at_cpu* state, __u32 lane, void* record, __u32 size) {
  void* ring = bpf_map_lookup_elem(&rings, &lane);
  if (!ring) return false;
  /* By default the kernel would interrupt a reader that keeps up once for every sample. */
  const __u32 unannounced = state->bytes_since_wakeup + BPF_RINGBUF_HDR_SZ + size;
  const bool wake = unannounced >= settings.wakeup_bytes;
  if (bpf_ringbuf_output(ring, record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0) {
    return false;
  }
  state->bytes_since_wakeup = wake ? 0 : unannounced;
  return true;
}

/* Wakes the reader once, if it has asked for that by setting `flag`. */
AT_INLINE void tell_reader(volatile __u32* flag) {
  if (!*flag) return;
  const __u32 lane = bpf_get_smp_processor_id();
  void* ring = bpf_map_lookup_elem(&rings, &lane);
  void* nothing = ring ? bpf_ringbuf_reserve(ring, 8, 0) : 0;
  if (!nothing) return;
  *flag = 0;
  bpf_ringbuf_discard(nothing, BPF_RB_FORCE_WAKEUP);
}

/* Returns false if the ring is full, or if a CPU that has just come online has none yet. The bundle
 * then stays, and the reader still finds it. */
AT_INLINE bool send_bundle(struct at_cpu* state, __u32 lane) {
  const __u64 size = bytes_of_bundle(&state->bundle);
  if (size == 0) return true;
  if (!ring_send(state, lane, &state->bundle.first, size)) return false;
  empty_bundle(&state->bundle);
  return true;
}

AT_INLINE bool send_sample(struct at_cpu* state, __u32 lane, struct at_candidate* candidate) {
  struct at_sample* sample = &candidate->sample;
  if (sample->extra_words == 0 && join_bundle(&state->bundle, sample)) return true;
  /* The bundle goes first in any case, so that a lane's samples stay in order. */
  if (!send_bundle(state, lane)) return false;
  __u64 words = sample->extra_words;
  /* Keeps clang from checking one copy of the value and passing on another. */
  asm volatile("" : "+r"(words));
  if (words > AT_MAX_EXTRA_WORDS) return false;
  if (words != 0) return ring_send(state, lane, sample, sizeof *sample + words * 8);
  start_bundle(&state->bundle, sample);
  return true;
}

/* Null for a lane that has none. */
AT_INLINE struct at_shortcut_lane* shortcut_lane_of(__u64 lane) {
  /* The verifier must see this very value checked, and only then used. */
  asm volatile("" : "+r"(lane));
  if (lane >= AT_SHORTCUT_LANES) return 0;
  asm volatile("" : "+r"(lane));
  return &shortcut_lanes[lane];
}

/* A table that evicts on most samples only adds cache misses, so it then gets a rest. */
AT_INLINE void count_eviction(struct at_cpu* state, __u32 lane) {
  if (++state->table_evictions < THRASH_WINDOW / 4 * 3) return;
  const struct at_shortcut_lane* shortcut = settings.counts_early ? shortcut_lane_of(lane) : 0;
  const __u64 kept =
      state->counters.seen - state->counters.filtered + (shortcut ? shortcut->kept : 0);
  if (kept - state->kept_before_evictions < THRASH_WINDOW) state->bypass_left = BYPASS_SAMPLES;
  state->kept_before_evictions = kept + state->bypass_left;
  state->table_evictions = 0;
}

AT_INLINE bool table_is_resting(struct at_cpu* state) {
  if (state->bypass_left == 0) return false;
  state->bypass_left--;
  return true;
}

/* The sets of the bank that the programs now use. */
AT_INLINE struct at_set* table_of(__u32 lane) {
  const __u32 bank = lane * 2 + (*(volatile __u32*)&control.bank & 1);
  return bpf_map_lookup_elem(&tables, &bank);
}

AT_INLINE __u64 read_clock(struct at_cpu* state, __u32 lane) {
  const __u64 tick = bpf_jiffies64();
  const __u64 time = bpf_ktime_get_ns();
  const __u64 start = at_interval_start(&settings.grouping, time);
  state->clock_tick =
      settings.grouping.interval - (time - start) > settings.longest_tick ? tick : 0;
  state->clock_time = time;
  struct at_shortcut_lane* shortcut = settings.counts_early ? shortcut_lane_of(lane) : 0;
  if (shortcut) {
    shortcut->counting_tick = state->bypass_left == 0 ? state->clock_tick : 0;
    shortcut->interval_start = start;
  }
  return time;
}

/* Returns a time in the present interval, which is all that a sample needs to find its row. Reading
 * the clock is a quarter of such a sample's cost, so away from an interval's end it is read once a
 * tick. */
AT_INLINE __u64 time_in_same_interval(struct at_cpu* state, __u32 lane) {
  return state->clock_tick == bpf_jiffies64() ? state->clock_time : read_clock(state, lane);
}

AT_INLINE bool aggregate(struct at_cpu* state, __u32 lane, struct at_candidate* candidate,
                         __u64 exec_count) {
  struct at_sample* sample = &candidate->sample;
  at_project(&settings.grouping, sample);
  if (!at_fits_slot(sample) || table_is_resting(state)) {
    if (settings.defers_clock) sample->time = read_clock(state, lane);
    return send_sample(state, lane, candidate);
  }

  if (settings.defers_clock) sample->time = time_in_same_interval(state, lane);
  struct at_slot row;
  const bool named = settings.grouping.by_identity;
  at_slot_from_sample(&row, sample, named ? at_identity(candidate->comm, exec_count) : 0);
  struct at_set* set = table_of(lane);
  if (!set) return false;
  set += at_set_index(&settings.grouping, &row);
  const __u64 interval_start = at_interval_start(&settings.grouping, sample->time);
  if (at_set_add(&settings.grouping, set, &row, interval_start)) return true;

  struct at_slot* victim = at_set_victim(&settings.grouping, set, interval_start);
  if (victim->count != 0) {
    /* With the ring full, losing the new sample costs less than losing the old row. */
    if (!ring_send(state, lane, victim, sizeof *victim)) return false;
    if (at_is_open(&settings.grouping, victim, interval_start)) count_eviction(state, lane);
  }
  if (settings.defers_clock) row.first_time = read_clock(state, lane);
  *victim = row;
  return true;
}

/* The functions marked __noinline are global, so the verifier checks each once and apart from its
 * callers. Inlined, the paths through each term would multiply those through all that follows. */

__noinline int run_term(__u32 index, const struct at_candidate* candidate) {
  if (!candidate) return AT_FILTER_DROP;
  return (int)at_filter_step(&settings.filter, index, &candidate->sample, candidate->comm, 0);
}

AT_INLINE bool filter_keeps(const struct at_candidate* candidate) {
  const __u32 count = settings.filter.term_count;
  __u32 next = settings.filter.entry;
  /* The first term is known at load time, and shrinks to its comparison. */
  if (next < count)
    next = at_filter_step(&settings.filter, next, &candidate->sample, candidate->comm, 0);
  for (__u32 steps = 1; steps < count && next < count; steps++) next = run_term(next, candidate);
  return next == AT_FILTER_KEEP;
}

/* Counts the sample as seen, and as filtered if it is. */
AT_INLINE bool apply_filter(struct at_cpu* state, const struct at_candidate* candidate) {
  const struct at_sample* sample = &candidate->sample;
  struct at_counters* counters = &state->counters;
  counters->seen++;
  if (at_meets_threshold(&control.threshold, sample) && filter_keeps(candidate)) {
    return true;
  }
  counters->filtered++;
  counters->filtered_latency_sum += sample->latency;
  if (sample->latency > counters->filtered_latency_max) {
    counters->filtered_latency_max = sample->latency;
  }
  return false;
}

__noinline int passes_filter(struct at_cpu* state, const struct at_candidate* candidate) {
  return state && candidate && apply_filter(state, candidate);
}

AT_INLINE void count_or_send(struct at_cpu* state, __u32 lane, struct at_candidate* candidate,
                             __u64 exec_count) {
  /* A timer sample without a recipe has no key yet. */
  const bool is_unfinished = settings.recovers_addresses && candidate->sample.access == 0;
  const bool delivered = settings.aggregate && !is_unfinished
                             ? aggregate(state, lane, candidate, exec_count)
                             : send_sample(state, lane, candidate);
  if (!delivered) state->counters.lost++;
}

__noinline int deliver(struct at_cpu* state, __u32 lane, struct at_candidate* candidate,
                       __u64 exec_count) {
  if (state && candidate) count_or_send(state, lane, candidate, exec_count);
  return 0;
}
