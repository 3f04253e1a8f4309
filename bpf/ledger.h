/* Under a budget, the weights of a thread's faults add up to the kernel's own count of them. Time
 * alone would be a poor guide for a program that faults in bursts. */
#pragma once

#include "shared.h"

/* One thread's account. A sighting is a slice in which the thread had faults. */
struct at_ledger {
  __u64 paid;     /* the count up to which its faults are in the weights of samples */
  __u64 sighting; /* the start of the last such slice, plus one; 0 before the first */
  __u64 share;    /* the most that a fault of this sighting weighs; 0 in the first */
  __u32 hits;     /* faults in this sighting */
  __u32 usual_hits;
};

/* The weight of a fault in the slice that began at `slice_start`, when the kernel has counted
 * `count` for the thread. What the pauses hid is spread over half as many faults as a sighting
 * usually has. The first sighting keeps the weights that time gives, `by_time`, since it also
 * stands for the threads that were never seen. */
AT_INLINE __u64 at_weigh_by_count(struct at_ledger* ledger, __u64 slice_start, __u64 count,
                                  __u64 by_time) {
  if (ledger->sighting == 0) {
    ledger->sighting = slice_start + 1;
    ledger->paid = count - 1;
  }
  const __u64 owed = count > ledger->paid ? count - ledger->paid : 1;
  if (ledger->sighting != slice_start + 1) {
    const __u64 least_shares = 8;
    const __u64 last = ledger->hits;
    const __u64 mean = ledger->usual_hits != 0 ? (ledger->usual_hits + last) / 2 : last;
    const __u64 usual = mean < last ? mean : last;
    ledger->sighting = slice_start + 1;
    ledger->share = 2 + owed / (usual / 2 > least_shares ? usual / 2 : least_shares);
    ledger->usual_hits = (__u32)usual;
    ledger->hits = 0;
  }
  ledger->hits++;
  if (ledger->share == 0) {
    ledger->paid++;
    return by_time;
  }
  const __u64 weight = owed < ledger->share ? owed : ledger->share;
  ledger->paid += weight;
  return weight;
}
