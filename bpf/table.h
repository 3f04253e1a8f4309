/* The aggregation table: a two-way write-back cache of partial rows. Whoever owns it sends
 * evicted rows on, so counts stay exact for any number of keys. */
#pragma once

#include "latency_bucket.h"
#include "sample.h"

/* What of a sample goes into its key. The latency bucket, the interval and the recovery always do.
 */
struct at_grouping {
  __u64 addr_mask;
  __u64 interval;  /* ns */
  __u32 set_mask;  /* the number of sets, less one */
  __u16 flag_mask; /* the fields to keep, as at_sample_flag bits */
  __u8 by_op;
  __u8 by_fault;
  __u8 by_page_size;
  __u8 by_identity; /* the row will be named, so an exec or a new thread name starts another */
  __u8 addr_shift;  /* the bits that addr_mask clears */
};

struct at_slot {
  __u64 addr;
  __u64 ip;
  __u64 task;  /* pid, tid and identity */
  __u32 shape; /* flags, level or recovery, op, fault and page size */
  __u32 cgroup;
  __u64 first_time;
  __u64 period_sum;
  __u64 latency_sum;
  __u32 latency_max; /* also tells the bucket */
  __u16 count;       /* 0 is an empty slot */
  __u16 cpu;
};
static_assert(sizeof(struct at_slot) == 64, "a slot is one cache line");
static_assert(sizeof(struct at_slot) < sizeof(struct at_sample), "rings tell them apart by size");

enum { AT_WAYS = 2, AT_PID_BITS = 22, AT_SLOT_FULL = 0xffff };

/* Only timer samples have a recovery, and they have no level, so the two share their bits. */
enum { AT_SHAPE_HAS_RECOVERY = 1 << 30 };

/* The two bits of the ip's role take the two that the rest of a shape leaves free. */
AT_INLINE __u32 at_shape_of_flags(__u32 flags) {
  return (flags & 0x7ffU) | (flags >> 14 & 1U) << 11 | (flags >> 15) << 31;
}
AT_INLINE __u16 at_flags_of_shape(__u32 shape) {
  return (__u16)((shape & 0x7ffU) | (shape >> 11 & 1U) << 14 | (shape >> 31) << 15);
}

struct at_set {
  struct at_slot ways[AT_WAYS];
};

/* Clears what the grouping leaves out. */
AT_INLINE void at_project(AT_SETTING struct at_grouping* grouping, struct at_sample* sample) {
  const __u32 kept = grouping->flag_mask;
  sample->flags &= (__u16)kept;
  sample->addr &= grouping->addr_mask;
  sample->data_src = 0;
  sample->event = 0;
  sample->access = (__u8)at_recovery_of(sample);
  if (!(kept & AT_HAS_IP)) sample->ip = 0;
  if (!(kept & AT_HAS_PID)) sample->pid = 0;
  if (!(kept & AT_HAS_TID)) sample->tid = 0;
  if (!(kept & AT_HAS_CPU)) sample->cpu = 0;
  if (!(kept & AT_HAS_CGROUP)) sample->cgroup = 0;
  if (!grouping->by_op) sample->op = 0;
  if (!grouping->by_fault) sample->fault = 0;
  if (!grouping->by_page_size) sample->page_shift = 0;
}

/* The rare sample that does not fit, such as a fault of five seconds, travels alone. */
AT_INLINE bool at_fits_slot(const struct at_sample* sample) {
  return ((sample->latency >> 32) | ((sample->pid | sample->tid) >> AT_PID_BITS) |
          (__u32)(sample->level * sample->access)) == 0;
}

AT_INLINE __u64 at_mix(__u64 hash, __u64 word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
  return hash ^ (hash >> 32);
}

AT_INLINE __u64 at_identity(const __u64* comm, __u64 exec_count) {
  return at_mix(at_mix(at_mix(0, comm[0]), comm[1]), exec_count);
}

/* A row that holds one projected sample. */
AT_INLINE void at_slot_from_sample(struct at_slot* row, const struct at_sample* sample,
                                   __u64 identity) {
  row->addr = sample->addr;
  row->ip = sample->ip;
  row->task = sample->pid | (__u64)sample->tid << AT_PID_BITS | identity << (2 * AT_PID_BITS);
  row->shape = at_shape_of_flags(sample->flags) | (sample->level & 0x1fU) << 12 |
               (sample->op & 0xfU) << 17 | (sample->fault & 0x7U) << 21 |
               (sample->page_shift & 0x3fU) << 24;
  if (sample->access != 0) row->shape |= AT_SHAPE_HAS_RECOVERY | at_recovery_of(sample) << 12;
  row->cgroup = sample->cgroup;
  row->first_time = sample->time;
  row->period_sum = sample->period;
  row->latency_sum = sample->latency;
  row->latency_max = (__u32)sample->latency;
  row->count = 1;
  row->cpu = sample->cpu;
}

/* The reverse, apart from the count and the latency sum. */
AT_INLINE void at_sample_from_slot(struct at_sample* sample, const struct at_slot* row) {
  const __u64 pid_mask = (1U << AT_PID_BITS) - 1;
  __builtin_memset(sample, 0, sizeof *sample);
  sample->flags = at_flags_of_shape(row->shape);
  if (row->shape & AT_SHAPE_HAS_RECOVERY) {
    sample->access = (row->shape >> 12) & 0xf;
  } else {
    sample->level = (row->shape >> 12) & 0x1f;
  }
  sample->op = (row->shape >> 17) & 0xf;
  sample->fault = (row->shape >> 21) & 0x7;
  sample->page_shift = (row->shape >> 24) & 0x3f;
  sample->cpu = row->cpu;
  sample->pid = (__u32)(row->task & pid_mask);
  sample->tid = (__u32)((row->task >> AT_PID_BITS) & pid_mask);
  sample->time = row->first_time;
  sample->ip = row->ip;
  sample->addr = row->addr;
  sample->latency = row->latency_max;
  sample->period = row->period_sum;
  sample->cgroup = row->cgroup;
}

/* Neighbouring addresses take neighbouring sets, so an array that fits the table evicts nothing. */
AT_INLINE __u32 at_set_index(AT_SETTING struct at_grouping* grouping, const struct at_slot* row) {
  const __u64 small =
      row->shape | (__u64)at_latency_bucket(row->latency_max) << 32 | (__u64)row->cpu << 48;
  const __u64 granule = row->addr >> grouping->addr_shift;
  const __u64 place = at_mix(at_mix(0, granule | grouping->set_mask), row->ip + row->cgroup);
  return (__u32)(at_mix(at_mix(place, row->task), small) + granule) & grouping->set_mask;
}

/* Adds a row of one sample to the way that has its key, if one has. */
AT_INLINE bool at_set_add(AT_SETTING struct at_grouping* grouping, struct at_set* set,
                          const struct at_slot* row) {
  const __u32 bucket_shift = at_bucket_shift(row->latency_max);
  const __u64 interval_start = row->first_time - row->first_time % grouping->interval;
  for (int way = 0; way < AT_WAYS; way++) {
    struct at_slot* slot = &set->ways[way];
    const __u64 differs = (slot->addr ^ row->addr) | (slot->ip ^ row->ip) |
                          (slot->task ^ row->task) | (slot->shape ^ row->shape) |
                          (slot->cgroup ^ row->cgroup) | (__u32)(slot->cpu ^ row->cpu) |
                          (slot->latency_max ^ row->latency_max) >> bucket_shift;
    if (differs != 0 || slot->count == 0 || slot->count == AT_SLOT_FULL) continue;
    if (slot->first_time - interval_start >= grouping->interval) continue;
    slot->count++;
    slot->period_sum += row->period_sum;
    slot->latency_sum += row->latency_sum;
    if (row->latency_max > slot->latency_max) slot->latency_max = row->latency_max;
    if (row->first_time < slot->first_time) slot->first_time = row->first_time;
    return true;
  }
  return false;
}

/* The way that a new key takes: the colder one. A full way wraps to 0 here, so it goes first. */
AT_INLINE struct at_slot* at_set_victim(struct at_set* set) {
  const __u16 first = set->ways[0].count + 1;
  const __u16 second = set->ways[1].count + 1;
  return second < first ? &set->ways[1] : &set->ways[0];
}
