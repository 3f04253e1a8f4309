/* Under a budget, the weights of a thread's faults add up to the kernel's own count of them. Time
 * alone would be a poor guide for a program that faults in bursts. */
#pragma once

#include "shared.h"

/* One thread's account. A sighting is a slice in which the thread had faults. */
struct at_ledger {
  __u64 paid;     /* the count up to which its faults are in the weights of samples */
  __u64 sighting; /* the start of the last such slice, plus one; 0 before the first */
  __u64 share; /* the most that a fault of this sighting weighs; 0 while time gives the weights */
  __u32 hits;  /* faults in this sighting, or all so far while time gives the weights */
  __u32 usual_hits;
};

/* A minor fault must sleep this long for userspace to turn its event on in time. */
enum { AT_LEAST_RARE_MINOR_NS = 1000000 };

/* The weight of a fault in the slice that began at `slice_start`, when the kernel has counted
 * `count` for the thread. What the pauses hid is spread over half as many faults as a sighting
 * usually has. A thread's first few dozen faults keep the weights that time gives, `by_time`, since
 * they also stand for the threads that are never seen, or not seen again. */
AT_INLINE __u64 at_weigh_by_count(struct at_ledger* ledger, __u64 slice_start, __u64 count,
                                  __u64 by_time) {
  const __u64 hits_by_time = 64;
  const __u64 owed = count > ledger->paid ? count - ledger->paid : 1;
  if (ledger->sighting != slice_start + 1 && (ledger->share != 0 || ledger->hits >= hits_by_time)) {
    const __u64 last = ledger->hits;
    /* One small sighting must not put a whole pause on a few samples, nor the time before the first
     * pause spread it over more than a slice has. */
    const __u64 most_at_first = 256;
    __u64 usual = last > ledger->usual_hits ? last : (ledger->usual_hits + last) / 2;
    if (ledger->share == 0 && usual > most_at_first) usual = most_at_first;
    ledger->share = 2 + owed / (usual / 2 + 1);
    ledger->usual_hits = (__u32)usual;
    ledger->hits = 0;
  }
  ledger->sighting = slice_start + 1;
  ledger->hits++;
  if (ledger->share == 0) {
    ledger->paid += owed;
    return by_time;
  }
  const __u64 weight = owed < ledger->share ? owed : ledger->share;
  ledger->paid += weight;
  return weight;
}
