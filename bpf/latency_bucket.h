/* Eight buckets for each power of two, so a bucket's middle is within 6.25% of all it holds. */
#pragma once

#include "shared.h"

enum { AT_LATENCY_BUCKETS = 496 };

AT_INLINE __u32 at_log2(__u64 value) {
#ifdef __bpf__
  /* BPF has no such instruction. Without branches, the verifier walks one path instead of 64. */
  __u32 log = 0;
#pragma unroll
  for (__u32 step = 32; step != 0; step /= 2) {
    __u64 upper = -(value >> step);
    asm volatile("" : "+r"(upper));
    const __u32 shift = (upper >> 63) * step;
    value >>= shift;
    log += shift;
  }
  return log;
#else
  return 63 - (__u32)__builtin_clzll(value | 1);
#endif
}

/* Latencies that agree above this bit share a bucket. */
AT_INLINE __u32 at_bucket_shift(__u64 latency) {
#ifdef __bpf__
  if (latency == 0) return 0; /* as in every sample of most sources */
#endif
  return at_log2(latency | 8) - 3;
}

AT_INLINE __u32 at_latency_bucket(__u64 latency) {
  const __u32 shift = at_bucket_shift(latency);
  return shift * 8 + (__u32)(latency >> shift);
}

AT_INLINE __u64 at_bucket_floor(__u32 bucket) {
  return bucket < 16 ? bucket : (__u64)(8 + bucket % 8) << (bucket / 8 - 1);
}
