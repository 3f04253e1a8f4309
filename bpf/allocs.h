/* What the allocator probes share with userspace.
 *
 * Their records are samples with a pid, a time and a block's address. A new block has its size as
 * `latency`, and the caller's registers and stack; without a size, the block at that address ends.
 */
#pragma once

#include "sample.h"

/* How a function takes its arguments. */
enum at_alloc_form {
  AT_LIKE_FREE,
  AT_LIKE_MALLOC,
  AT_LIKE_NEW, /* it may throw, so its returns have probes of their own */
  AT_LIKE_CALLOC,
  AT_LIKE_REALLOC,
  AT_LIKE_MEMALIGN,
  AT_LIKE_POSIX_MEMALIGN,
};

/* The kernel runs an entry probe only in the address space that it was opened for, so the cookie
 * can tell the pid, in our namespace. Hits under pid 0 are not counted. */
AT_INLINE __u64 at_alloc_cookie(__u32 pid, __u32 form) { return (__u64)pid << 32 | form; }

enum { AT_ALLOC_EXTRA_WORDS = 416, AT_HIT_COUNTERS = 64, AT_PLACES_LOG2 = 12 };

/* Addresses in the target's code, each in the slot that its hash gives. */
struct at_code_places {
  __u64 addresses[1 << AT_PLACES_LOG2];
};

AT_INLINE __u64 at_place_slot(__u64 address) {
  return (address * AT_GOLDEN_RATIO) >> (64 - AT_PLACES_LOG2);
}

struct at_alloc_state {
  __u64 min_size;
  __u64 room_for_starts; /* with more bytes than this in the ring, only ends go in */
  __u64 wakeup_bytes;    /* a power of two */
  __u64 lost_starts;
  __u64 lost_ends;
  __u64 first_lost_end;           /* its time; userspace clears it */
  __u64 hits[AT_HIT_COUNTERS][8]; /* the first word of each cache line */
  /* By these, userspace knows the samples that fell in a probe. */
  struct at_code_places probed_places;
  struct at_code_places return_places;
};
