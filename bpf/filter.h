/* The compiled filter: a list of tests, each naming the test to run next. */
#pragma once

#include "data_source.h"

enum at_field {
  AT_FIELD_LATENCY,
  AT_FIELD_ADDR,
  AT_FIELD_IP,
  AT_FIELD_PID,
  AT_FIELD_TID,
  AT_FIELD_CPU,
  AT_FIELD_PERIOD,
  AT_FIELD_PAGE_SIZE,
  AT_FIELD_LOCKED,
  AT_FIELD_KERNEL,
  AT_FIELD_OP,
  AT_FIELD_LEVEL,
  AT_FIELD_SNOOP,
  AT_FIELD_TLB,
  AT_FIELD_FAULT,
  AT_FIELD_COMM,
  /* Only userspace knows these. It passes their results in: see at_filter_step. */
  AT_FIELD_TIME,
  AT_FIELD_NAME,
};

enum at_test {
  AT_TEST_RANGE, /* first <= value <= second */
  AT_TEST_BITS,  /* value & first */
  AT_TEST_COMM,  /* the name's two words are first and second */
  AT_TEST_GIVEN, /* decided by the caller */
};

enum { AT_MAX_TERMS = 64, AT_FILTER_KEEP = 254, AT_FILTER_DROP = 255 };

struct at_term {
  __u64 first;
  __u64 second;
  __u8 field;
  __u8 test;
  __u8 negated; /* as in `!=`: an absent value still fails */
  __u8 if_true; /* a later term, AT_FILTER_KEEP or AT_FILTER_DROP */
  __u8 if_false;
};

struct at_filter {
  __u32 term_count;
  __u32 entry; /* the first term to run, or the verdict of a filter without terms */
  struct at_term terms[AT_MAX_TERMS];
};

/* Returns whether the sample has the field. Fields with named values yield one bit for each. */
AT_INLINE bool at_field_value(const struct at_sample* sample, __u32 field, __u64* value) {
  const __u32 flags = sample->flags;
  switch (field) {
    case AT_FIELD_LATENCY: *value = sample->latency; return (flags & AT_HAS_LATENCY) != 0;
    case AT_FIELD_ADDR: *value = sample->addr; return (flags & AT_HAS_ADDR) != 0;
    case AT_FIELD_IP: *value = sample->ip; return (flags & AT_HAS_IP) != 0;
    case AT_FIELD_PID: *value = sample->pid; return (flags & AT_HAS_PID) != 0;
    case AT_FIELD_TID: *value = sample->tid; return (flags & AT_HAS_TID) != 0;
    case AT_FIELD_CPU: *value = sample->cpu; return (flags & AT_HAS_CPU) != 0;
    case AT_FIELD_PERIOD: *value = sample->period; return (flags & AT_HAS_PERIOD) != 0;
    case AT_FIELD_TIME: *value = sample->time; return (flags & AT_HAS_TIME) != 0;
    case AT_FIELD_KERNEL: *value = (flags / AT_IN_KERNEL) & 1; return (flags & AT_HAS_IP) != 0;
    case AT_FIELD_PAGE_SIZE: *value = 1ULL << (sample->page_shift & 63); return *value != 1;
    case AT_FIELD_LEVEL: *value = 1ULL << (sample->level & 63); return *value != 1;
    case AT_FIELD_FAULT: *value = 1ULL << (sample->fault & 63); return *value != 1;
    case AT_FIELD_OP: *value = sample->op; return *value != 0;
    case AT_FIELD_SNOOP: *value = at_snoop_of(sample->data_src); return *value != 0;
    case AT_FIELD_TLB: *value = at_tlb_of(sample->data_src); return *value != 0;
    case AT_FIELD_LOCKED:
      *value = at_is_locked(sample->data_src);
      return at_lock_is_known(sample->data_src);
    default: return false;
  }
}

AT_INLINE bool at_term_holds(AT_SETTING struct at_term* term, const struct at_sample* sample,
                             const __u64* comm) {
  bool matches = false;
  if (term->test == AT_TEST_COMM) {
    if (comm[0] == 0) return false;
    matches = ((comm[0] ^ term->first) | (comm[1] ^ term->second)) == 0;
  } else {
    __u64 value = 0;
    if (!at_field_value(sample, term->field, &value)) return false;
    matches = term->test == AT_TEST_BITS ? (value & term->first) != 0
                                         : value >= term->first && value <= term->second;
  }
  return matches != (term->negated != 0);
}

/* Runs one term, and returns the next or the verdict. Jumps only go forward. Bit N of `given` is
 * the result of term N, where that is an AT_TEST_GIVEN. */
AT_INLINE __u32 at_filter_step(AT_SETTING struct at_filter* filter, __u32 index,
                               const struct at_sample* sample, const __u64* comm, __u64 given) {
  AT_SETTING struct at_term* term = &filter->terms[index % AT_MAX_TERMS];
  const bool holds =
      term->test == AT_TEST_GIVEN ? ((given >> index) & 1) != 0 : at_term_holds(term, sample, comm);
  return holds ? term->if_true : term->if_false;
}

/* `--min-latency` is kept apart from the terms so that it can change while they stay read-only. */
struct at_threshold {
  __u64 latency;
  __u64 enabled;
};

AT_INLINE bool at_meets_threshold(const struct at_threshold* threshold,
                                  const struct at_sample* sample) {
  if (!threshold->enabled) return true;
  return (sample->flags & AT_HAS_LATENCY) != 0 && sample->latency >= threshold->latency;
}
