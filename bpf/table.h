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
  __u8 hash_shift;  /* brings the top bits of a hash down to set_mask */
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
  hash = (hash ^ word) * AT_GOLDEN_RATIO;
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

/* Neighbouring addresses take neighbouring sets, so an array that fits the table evicts nothing.
 * The fields are multiplied side by side, since a sample waits for the longest chain. */
AT_INLINE __u32 at_set_index(AT_SETTING struct at_grouping* grouping, const struct at_slot* row) {
  const __u64 small =
      row->shape | (__u64)at_latency_bucket(row->latency_max) << 32 | (__u64)row->cpu << 48;
  const __u64 granule = row->addr >> grouping->addr_shift;
  const __u64 sum = (granule | grouping->set_mask) + (row->ip + row->cgroup) * 0x2c1b3c6d +
                    row->task * 0x297a2d39 + small * 0x68e31da5;
  return (__u32)((sum * AT_GOLDEN_RATIO >> grouping->hash_shift) + granule) & grouping->set_mask;
}

AT_INLINE __u64 at_interval_start(AT_SETTING struct at_grouping* grouping, __u64 time) {
  return time - time % grouping->interval;
}

/* A field whose flag is clear is 0 in both, and need not be read. */
AT_INLINE bool at_has_same_key(const struct at_slot* slot, const struct at_slot* row) {
  __u64 differs = (slot->addr ^ row->addr) | (slot->task ^ row->task) | (slot->shape ^ row->shape);
  if (row->shape & AT_HAS_IP) differs |= slot->ip ^ row->ip;
  if (row->shape & AT_HAS_CGROUP) differs |= slot->cgroup ^ row->cgroup;
  if (row->shape & AT_HAS_CPU) differs |= (__u32)(slot->cpu ^ row->cpu);
  if (row->shape & AT_HAS_LATENCY)
    differs |= (slot->latency_max ^ row->latency_max) >> at_bucket_shift(row->latency_max);
  return differs == 0;
}

/* Whether the slot holds a row to which samples of that interval can be added. */
AT_INLINE bool at_is_open(AT_SETTING struct at_grouping* grouping, const struct at_slot* slot,
                          __u64 interval_start) {
  /* One comparison rules out both an empty slot and a full one. */
  return slot->count - 1U < AT_SLOT_FULL - 1U &&
         slot->first_time - interval_start < grouping->interval;
}

/* Adds a row of one sample to the slot, if that has its key and its interval. */
AT_INLINE bool at_slot_add(AT_SETTING struct at_grouping* grouping, struct at_slot* slot,
                           const struct at_slot* row, __u64 interval_start) {
  if (AT_SELDOM(!at_has_same_key(slot, row) || !at_is_open(grouping, slot, interval_start)))
    return false;
  slot->count++;
  slot->period_sum += row->period_sum;
  slot->latency_sum += row->latency_sum;
  if (row->latency_max > slot->latency_max) slot->latency_max = row->latency_max;
  if (row->first_time < slot->first_time) slot->first_time = row->first_time;
  return true;
}

AT_INLINE bool at_set_add(AT_SETTING struct at_grouping* grouping, struct at_set* set,
                          const struct at_slot* row, __u64 interval_start) {
  struct at_slot* slot = set->ways;
  for (int way = 0; way < AT_WAYS; way++, slot++) {
    /* This keeps clang from working out the slot's address again at each use. */
    __asm__ volatile("" : "+r"(slot));
    if (at_slot_add(grouping, slot, row, interval_start)) return true;
  }
  return false;
}

/* How much a way is worth keeping. A row that takes no more samples is only above an empty way. */
AT_INLINE __u32 at_worth_of(AT_SETTING struct at_grouping* grouping, const struct at_slot* slot,
                            __u64 interval_start) {
  return at_is_open(grouping, slot, interval_start) ? slot->count + 1U : slot->count != 0;
}

/* The way that a new key takes: the colder one. */
AT_INLINE struct at_slot* at_set_victim(AT_SETTING struct at_grouping* grouping, struct at_set* set,
                                        __u64 interval_start) {
  const __u32 first = at_worth_of(grouping, &set->ways[0], interval_start);
  const __u32 second = at_worth_of(grouping, &set->ways[1], interval_start);
  return second < first ? &set->ways[1] : &set->ways[0];
}
