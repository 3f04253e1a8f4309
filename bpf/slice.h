/* Under a budget, events run in slices of time, and each slice stands for the pause around it. */
#pragma once

#include "shared.h"

#define AT_NEVER (~0ULL)

struct at_slice {
  __u64 enabled_at; /* the events have run without a break since then */
  __u64 start;      /* what happens outside start..end is not seen, however late the events stop */
  __u64 end;
  __u64 weight;   /* it is one of this many of its length */
  __u64 hit_cost; /* ns by which each hit holds the target up; 0 where that changes no rate */
};

/* One CPU's hits in the slice that began at `start`. */
struct at_slice_tally {
  __u64 start;
  __u64 hits;
  __u64 weight;
};

AT_INLINE bool at_is_in_slice(const volatile struct at_slice* slice, __u64 time) {
  return time >= slice->start && time < slice->end;
}

/* How many hits one in the slice stands for. The target is faster in the pauses, where nothing
 * holds it up, so the weights of a slice add up to what it would have done there. */
AT_INLINE __u64 at_weigh_hit(const volatile struct at_slice* slice, struct at_slice_tally* tally) {
  if (slice->hit_cost == 0) return slice->weight;
  if (tally->start != slice->start) {
    tally->start = slice->start;
    tally->hits = tally->weight = 0;
  }
  const __u64 length = slice->end - slice->start;
  const __u64 hits = ++tally->hits;
  /* Beyond this, a small error in the cost would be a large one in the weights. */
  const __u64 most_held = length - length / 4 - 1;
  const __u64 held = hits * slice->hit_cost < most_held ? hits * slice->hit_cost : most_held;
  const __u64 before = tally->weight;
  const __u64 useful = length - held;
  tally->weight = hits + (hits * (slice->weight - 1) * length + useful / 2) / useful;
  return tally->weight - before;
}
