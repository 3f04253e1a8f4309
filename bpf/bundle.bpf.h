/* Fills a lane's bundle, which userspace may be reading meanwhile. */
#pragma once

#include "bundle.h"

/* No store passes this one in either direction. x86 keeps stores in order by itself. */
AT_INLINE void publish_progress(struct at_bundle* bundle, __u64 progress) {
  asm volatile("" ::: "memory");
#if defined(__TARGET_ARCH_x86)
  bundle->progress = progress;
#else
  __sync_lock_test_and_set(&bundle->progress, progress);
#endif
  asm volatile("" ::: "memory");
}

/* The bundle must be empty. */
AT_INLINE void start_bundle(struct at_bundle* bundle, const struct at_sample* sample) {
  bundle->first = *sample;
  publish_progress(bundle, bundle->progress + AT_SAMPLE_WORDS);
}

/* Returns the bytes in use from `first` on, which the verifier knows to lie within the bundle. */
AT_INLINE __u64 bytes_of_bundle(const struct at_bundle* bundle) {
  __u64 words = at_bundle_words(bundle->progress);
  asm volatile("" : "+r"(words));
  if (words > AT_BUNDLE_WORDS) return 0;
  asm volatile("" : "+r"(words));
  return words * 8;
}

/* Call it once the bundle is in the ring. */
AT_INLINE void empty_bundle(struct at_bundle* bundle) {
  publish_progress(bundle, (bundle->progress | 0xffffffffULL) + 1);
}

/* Whether the two differ in nothing that a brief leaves out. */
AT_INLINE bool is_like_first(const struct at_sample* sample, const struct at_sample* first) {
  const __u64* now = (const __u64*)sample;
  const __u64* then = (const __u64*)first;
  enum { AFTER = __builtin_offsetof(struct at_sample, period) / 8 };
  static_assert(__builtin_offsetof(struct at_sample, time) == 2 * 8, "two words come before");
  static_assert(AFTER + 2 == AT_SAMPLE_WORDS, "two words come after");
  return ((now[0] ^ then[0]) | (now[1] ^ then[1]) | (now[AFTER] ^ then[AFTER]) |
          (now[AFTER + 1] ^ then[AFTER + 1])) == 0 &&
         (at_has_timed_briefs(first) || !at_has_timed_briefs(sample));
}

/* Adds a sample that is like the first, in a brief of that many words. Returns false if the bundle
 * is empty or full, or if the brief cannot hold the difference. */
AT_INLINE bool add_brief(struct at_bundle* bundle, const struct at_sample* sample, __u32 words) {
  const __u64 progress = bundle->progress;
  __u64 place = (__u64)at_bundle_words(progress) - AT_SAMPLE_WORDS;
  /* The verifier must see this very value checked, and only then used. */
  asm volatile("" : "+r"(place));
  if (place > AT_BUNDLE_WORDS - AT_SAMPLE_WORDS - words) return false;
  asm volatile("" : "+r"(place));
  const __u64 ip = sample->ip ^ bundle->first.ip;
  const __u64 addr = sample->addr ^ bundle->first.addr;
  const __u64 later = sample->time - bundle->first.time;
  if (((ip | addr) >> AT_BRIEF_PLACE_BITS | later >> 2 * AT_BRIEF_TIME_BITS) != 0) return false;
  __u64* brief = &bundle->briefs[place];
  brief[0] = ip | later << AT_BRIEF_PLACE_BITS;
  brief[1] = addr | later >> AT_BRIEF_TIME_BITS << AT_BRIEF_PLACE_BITS;
  if (words == AT_TIMED_BRIEF_WORDS) {
    brief[2] = sample->latency;
    brief[3] = sample->data_src;
  }
  publish_progress(bundle, progress + words);
  return true;
}

/* Returns whether the bundle has taken the sample, which has no extra words. */
AT_INLINE bool join_bundle(struct at_bundle* bundle, const struct at_sample* sample) {
  if (!is_like_first(sample, &bundle->first)) return false;
  return at_has_timed_briefs(&bundle->first) ? add_brief(bundle, sample, AT_TIMED_BRIEF_WORDS)
                                             : add_brief(bundle, sample, AT_BRIEF_WORDS);
}
