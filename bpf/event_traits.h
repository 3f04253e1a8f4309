/* What must be known of an event to read its samples, on either path. */
#pragma once

#include "sample.h"

enum at_trait {
  /* The first three are what a driver cannot leave out itself. */
  AT_DROPS_USER = 1 << 0,
  AT_DROPS_KERNEL = 1 << 1,
  AT_DROPS_NON_MEMORY = 1 << 2,
  AT_TIMES_INSTRUCTION = 1 << 3, /* the weight's second part is valid */
  AT_IS_IBS_OP = 1 << 4,
  AT_IS_IBS_FETCH = 1 << 5,
  AT_ONLY_STORES = 1 << 6,
  AT_IS_UNWEIGHTED = 1 << 7, /* a sample's period is 1, whatever the event's is */
  /* Without one of the last three, only the driver's mark on a sample makes its ip exact. */
  AT_HAS_EXACT_IP = 1 << 8,
  AT_HAS_NEXT_IP = 1 << 9,
  AT_IS_FAULT = 1 << 10,
};

enum { AT_LONGEST_INSTRUCTION = 15 };

/* The at_ip_role of a sample that has its ip and its address. A fault within the instruction's own
 * bytes came from fetching them. */
AT_INLINE __u16 at_ip_role_of(__u32 traits, const struct at_sample* sample) {
  if (traits & AT_IS_FAULT)
    return sample->addr - sample->ip < AT_LONGEST_INSTRUCTION ? AT_IP_IS_FETCHED : AT_IP_ACCESSES;
  if (traits & AT_HAS_NEXT_IP) return AT_IP_FOLLOWS;
  return (traits & AT_HAS_EXACT_IP) != 0 ? AT_IP_ACCESSES : AT_IP_IS_INEXACT;
}

/* A driver's perf_mem_data_src, with the operation that the event is known to sample. */
AT_INLINE __u64 at_data_src_under(__u32 traits, __u64 data_src) {
  const __u64 op_bits = 0x1f;
  const __u64 store = AT_OP_STORE << 1;
  return (traits & AT_ONLY_STORES) != 0 ? (data_src & ~op_bits) | store : data_src;
}

/* Such a sample is outside the target, as if the driver had excluded it. */
AT_INLINE bool at_is_in_dropped_mode(__u32 traits, const struct at_sample* sample) {
  return (traits & ((sample->flags & AT_IN_KERNEL) != 0 ? AT_DROPS_KERNEL : AT_DROPS_USER)) != 0;
}

/* Such a sample counts as filtered. */
AT_INLINE bool at_is_unwanted_op(__u32 traits, const struct at_sample* sample) {
  return (traits & AT_DROPS_NON_MEMORY) != 0 && (sample->op & (AT_OP_LOAD | AT_OP_STORE)) == 0;
}
