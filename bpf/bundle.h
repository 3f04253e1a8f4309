/* A sample mostly differs from the one before it on its CPU only in a few fields. A lane collects
 * such samples in a bundle, which is a whole sample and then a brief of each further one. That
 * spares most samples the call and the lock of a ring, and makes the ring last over four times as
 * long.
 *
 * A bundle enters the ring once a sample comes that it cannot take. Until then the reader copies it
 * from the lane, so no sample waits for the next. In a ring, each record that starts with a sample
 * without extra words is a bundle. */
#pragma once

#include "sample.h"

/* A brief has a word for the ip and one for the address. The low bits of each are those in which it
 * differs from the first sample's, and the high bits of both hold the ns since that sample. A timed
 * brief then has the latency and the data source. */
enum {
  AT_BRIEF_WORDS = 2,
  AT_TIMED_BRIEF_WORDS = 4,
  AT_BRIEF_PLACE_BITS = 48,
  AT_BRIEF_TIME_BITS = 64 - AT_BRIEF_PLACE_BITS, /* in each word */
  AT_SAMPLE_WORDS = sizeof(struct at_sample) / 8,
  AT_BUNDLE_SAMPLES = 64, /* at most */
  AT_BUNDLE_WORDS = AT_SAMPLE_WORDS + (AT_BUNDLE_SAMPLES - 1) * AT_BRIEF_WORDS,
};

struct at_bundle {
  /* The upper half counts the lane's earlier bundles. The lower half counts the words in use below,
   * each of which stays as it is until the upper half changes. */
  __u64 progress;
  struct at_sample first;
  __u64 briefs[AT_BUNDLE_WORDS - AT_SAMPLE_WORDS];
};

AT_INLINE __u32 at_bundle_number(__u64 progress) { return (__u32)(progress >> 32); }
AT_INLINE __u32 at_bundle_words(__u64 progress) { return (__u32)progress; }

AT_INLINE bool at_has_timed_briefs(const struct at_sample* first) {
  return (first->latency | first->data_src) != 0;
}
