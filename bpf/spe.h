/* Makes a sample of an Arm SPE record. */
#pragma once

#include "spe_source.h"

/* From the generic timer's count to ns: the fields of perf's control page. */
struct at_spe_clock {
  __u64 zero;
  __u64 cycles; /* a recent count, for a counter of less than 64 bits */
  __u64 mask;   /* that counter's bits; 0 for a full one */
  __s64 offset; /* ns to add, to reach another clock than perf's */
  __u32 mult;   /* 0 if the conversion is unknown: samples then have no time */
  __u32 shift;
};

#define AT_SPE_NOBODY (~0U)

/* Either may be AT_SPE_NOBODY. */
struct at_spe_task {
  __u32 pid;
  __u32 tid;
};

/* The task has the CPU from this time until that of the next turn. */
struct at_spe_turn {
  __u64 time;
  struct at_spe_task task;
};

/* What all records of a chunk have in common. */
struct at_spe_origin {
  struct at_spe_clock clock;
  __u64 period; /* 0 if unknown */
  struct at_spe_task task;
  __u32 cpu;  /* or AT_SPE_NOBODY */
  __u32 core; /* an at_spe_core */
  __u16 event;
  __u8 trusts_context;
  __u8 wants_physical_address;
  __u8 wants_latencies;
};

enum { AT_SPE_MAX_EXTRA_WORDS = 6 };

AT_INLINE __u64 at_spe_time(const struct at_spe_clock* clock, __u64 count) {
  if (clock->mask != 0) count = clock->cycles + ((count - clock->cycles) & clock->mask);
  /* In two parts, since the whole product needs more than 64 bits. */
  const __u32 shift = clock->shift & 63;
  const __u64 low = count & ((1ULL << shift) - 1);
  return clock->zero + (count >> shift) * clock->mult + ((low * clock->mult) >> shift) +
         (__u64)clock->offset;
}

AT_INLINE bool at_spe_is_access(const struct at_spe_parser* record) {
  return record->values[AT_SPE_OPERATION] >> 8 == 1;
}

/* Address packets keep other things in the top byte. */
AT_INLINE __u64 at_spe_address(const struct at_spe_parser* record, __u32 field) {
  return at_spe_has(record, field) ? record->values[field] & ~0ULL >> 8 : 0;
}

AT_INLINE void at_spe_set_addresses(struct at_sample* sample, const struct at_spe_parser* record) {
  const __u64 kernel_byte = 0xffULL << 56;
  const __u32 exception_level = (record->values[AT_SPE_PC] >> 61) & 3;
  sample->ip = at_spe_address(record, AT_SPE_PC);
  if (exception_level != 0 && (sample->ip >> 55) != 0) sample->ip |= kernel_byte;
  if (sample->ip != 0) sample->flags |= AT_HAS_IP | (__u16)AT_IP_ACCESSES;
  if (sample->ip != 0 && exception_level != 0) sample->flags |= AT_IN_KERNEL;

  sample->addr = at_spe_address(record, AT_SPE_DATA_ADDR);
  /* Bit 55 is what selects the kernel's half. */
  if (sample->addr >> 55 != 0) sample->addr |= kernel_byte;
  if (sample->addr != 0) sample->flags |= AT_HAS_ADDR;
}

/* Fills in all but the thread, data_src and the extra words. */
AT_INLINE void at_spe_start_sample(struct at_sample* sample, const struct at_spe_parser* record,
                                   const struct at_spe_origin* origin) {
  __builtin_memset(sample, 0, sizeof *sample);
  sample->event = (__u8)origin->event;
  sample->period = origin->period != 0 ? origin->period : 1;
  if (origin->period != 0) sample->flags |= AT_HAS_PERIOD;
  if (origin->cpu <= 0xffff) {
    sample->cpu = (__u16)origin->cpu;
    sample->flags |= AT_HAS_CPU;
  }
  if (at_spe_has(record, AT_SPE_TIMESTAMP) && origin->clock.mult != 0) {
    sample->time = at_spe_time(&origin->clock, record->values[AT_SPE_TIMESTAMP]);
    sample->flags |= AT_HAS_TIME;
  }
  if (at_spe_has(record, AT_SPE_TOTAL_LATENCY) && record->values[AT_SPE_TOTAL_LATENCY] != 0) {
    sample->latency = record->values[AT_SPE_TOTAL_LATENCY];
    sample->flags |= AT_HAS_LATENCY;
  }
  at_spe_set_addresses(sample, record);
}

AT_INLINE __u32 at_spe_add_block(__u64* extra, __u32 used, __u32 kind, __u64 value) {
  extra[used] = at_extra_header(kind, 1);
  extra[used + 1] = value;
  return used + 2;
}

/* Returns the number of words written. */
AT_INLINE __u16 at_spe_write_extra(__u64* extra, const struct at_spe_parser* record,
                                   const struct at_spe_origin* origin) {
  __u32 used = 0;
  if (origin->wants_physical_address && at_spe_has(record, AT_SPE_PHYS_ADDR)) {
    used =
        at_spe_add_block(extra, used, AT_EXTRA_PHYS_ADDR, at_spe_address(record, AT_SPE_PHYS_ADDR));
  }
  if (origin->wants_latencies && at_spe_has(record, AT_SPE_ISSUE_LATENCY)) {
    used =
        at_spe_add_block(extra, used, AT_EXTRA_ISSUE_LATENCY, record->values[AT_SPE_ISSUE_LATENCY]);
  }
  if (origin->wants_latencies && at_spe_has(record, AT_SPE_TRANSLATION_LATENCY)) {
    used = at_spe_add_block(extra, used, AT_EXTRA_TRANSLATION_LATENCY,
                            record->values[AT_SPE_TRANSLATION_LATENCY]);
  }
  return (__u16)used;
}

/* The task as the context packet names it, or else as the chunk does. */
AT_INLINE struct at_spe_task at_spe_stated_task(const struct at_spe_parser* record,
                                                const struct at_spe_origin* origin) {
  struct at_spe_task task = origin->task;
  if (!origin->trusts_context) return task;
  /* With both, EL2 has the host's thread and EL1 a guest's. */
  if (at_spe_has(record, AT_SPE_CONTEXT_EL2)) {
    task.tid = (__u32)record->values[AT_SPE_CONTEXT_EL2];
  } else if (at_spe_has(record, AT_SPE_CONTEXT_EL1)) {
    task.tid = (__u32)record->values[AT_SPE_CONTEXT_EL1];
  }
  if (task.tid != origin->task.tid) task.pid = AT_SPE_NOBODY;
  return task;
}

AT_INLINE bool at_spe_needs_turn(struct at_spe_task task, const struct at_sample* sample) {
  const __u32 place = AT_HAS_TIME | AT_HAS_CPU;
  return task.tid == AT_SPE_NOBODY && (sample->flags & place) == place;
}

/* The time as of which the sample's thread is looked up: the latest, if it has none. */
AT_INLINE __u64 at_spe_lookup_time(const struct at_sample* sample) {
  return sample->flags & AT_HAS_TIME ? sample->time : ~0ULL;
}

AT_INLINE void at_spe_set_task(struct at_sample* sample, struct at_spe_task task) {
  if (task.tid != AT_SPE_NOBODY) {
    sample->tid = task.tid;
    sample->flags |= AT_HAS_TID;
  }
  if (task.pid != AT_SPE_NOBODY) {
    sample->pid = task.pid;
    sample->flags |= AT_HAS_PID;
  }
}

/* What is known of a thread from `first_time` to `last_time`, both included. */
struct at_spe_thread {
  __u64 first_time;
  __u64 last_time;
  __u64 comm[AT_COMM_WORDS];
  __u64 exec_count;
  struct at_spe_task task;
};
