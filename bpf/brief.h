/* A sample mostly differs from an earlier one of its lane only in a few fields, and its record in
 * the ring then holds just those. That makes a ring last over twice as long, and spares both CPUs
 * the cache misses. A reader tells the kinds of record apart by their sizes. */
#pragma once

#include "sample.h"

enum {
  AT_BRIEF_START = __builtin_offsetof(struct at_sample, time),
  /* The time, the ip and the address. */
  AT_BRIEF_BYTES = __builtin_offsetof(struct at_sample, latency) - AT_BRIEF_START,
  /* The latency and the data source too. */
  AT_TIMED_BRIEF_BYTES = __builtin_offsetof(struct at_sample, period) - AT_BRIEF_START,
};

/* The size of the record for `sample`, without its extra words. `last` is the lane's last whole
 * record that had none. No sample is like one that is all zero, since each has a period. */
AT_INLINE __u32 at_record_size(const struct at_sample* sample, const struct at_sample* last) {
  const __u64* now = (const __u64*)sample;
  const __u64* then = (const __u64*)last;
  enum { AFTER = (AT_BRIEF_START + AT_TIMED_BRIEF_BYTES) / 8 };
  static_assert(AT_BRIEF_START == 2 * 8 && AFTER * 8 + 2 * 8 == sizeof *sample, "two words each");
  const __u64 differences = (now[0] ^ then[0]) | (now[1] ^ then[1]) | (now[AFTER] ^ then[AFTER]) |
                            (now[AFTER + 1] ^ then[AFTER + 1]);
  if (differences != 0) return sizeof *sample;
  return ((sample->latency ^ last->latency) | (sample->data_src ^ last->data_src)) != 0
             ? AT_TIMED_BRIEF_BYTES
             : AT_BRIEF_BYTES;
}
