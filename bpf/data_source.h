/* Reads perf_mem_data_src with shifts, since Debian 12's headers lack the newer values. */
#pragma once

#include "sample.h"

enum at_snoop {
  AT_SNOOP_NONE = 1,
  AT_SNOOP_HIT = 2,
  AT_SNOOP_MISS = 4,
  AT_SNOOP_HITM = 8,
  AT_SNOOP_FORWARD = 16,
  AT_SNOOP_PEER = 32,
};

enum at_tlb {
  AT_TLB_HIT = 1,
  AT_TLB_MISS = 2,
  AT_TLB_L1_HIT = 4,
  AT_TLB_L1_MISS = 8,
  AT_TLB_L2_HIT = 16,
  AT_TLB_L2_MISS = 32,
  AT_TLB_WALK = 64,
  AT_TLB_FAULT = 128,
};

/* The older `mem_lvl` field. */
enum at_level_bit {
  AT_LVL_HIT = 0x2,
  AT_LVL_MISS = 0x4,
  AT_LVL_L1 = 0x8,
  AT_LVL_LFB = 0x10,
  AT_LVL_L2 = 0x20,
  AT_LVL_L3 = 0x40,
  AT_LVL_RAM = 0x80,
  AT_LVL_REMOTE_RAM = 0x300,
  AT_LVL_REMOTE_CACHE = 0xc00,
  AT_LVL_IO = 0x1000,
  AT_LVL_UNCACHED = 0x2000,
};

AT_INLINE __u32 at_op_of(__u64 data_src) { return (data_src >> 1) & 0xf; }

/* 0 if the driver did not say. */
AT_INLINE __u32 at_snoop_of(__u64 data_src) {
  return (__u32)(((data_src >> 20) & 0xf) | ((data_src >> 38) & 0x3) << 4);
}

/* 0 if the driver did not say. */
AT_INLINE __u32 at_tlb_of(__u64 data_src) {
  const __u32 outcome = (data_src >> 27) & 0x3;
  const __u32 in_l1 = (data_src >> 29) & 1;
  const __u32 in_l2 = (data_src >> 30) & 1;
  const __u32 walk_or_fault = (data_src >> 31) & 0x3;
  return outcome | (outcome * in_l1) << 2 | (outcome * in_l2) << 4 | walk_or_fault << 6;
}

/* Intel's drivers leave the field empty for an access that is not locked; others mark it NA. */
AT_INLINE bool at_lock_is_known(__u64 data_src) {
  return at_op_of(data_src) != 0 && ((data_src >> 24) & 0x3) != 1;
}

AT_INLINE bool at_is_locked(__u64 data_src) { return ((data_src >> 25) & 1) != 0; }

AT_INLINE __u32 at_level_from_number(__u32 number, bool remote) {
  if (remote && ((number >= 0x1 && number <= 0x4) || number == 0xb)) return AT_LEVEL_REMOTE_CACHE;
  switch (number) {
    case 0x1: return AT_LEVEL_L1;
    case 0x2: return AT_LEVEL_L2;
    case 0x3: return AT_LEVEL_L3;
    case 0x4:
    case 0x6: return AT_LEVEL_L4;
    case 0x5: return AT_LEVEL_L2_MISS;
    case 0x8: return AT_LEVEL_UNCACHED;
    case 0x9: return AT_LEVEL_CXL;
    case 0xa: return AT_LEVEL_IO;
    case 0xb: return AT_LEVEL_CACHE;
    case 0xc: return AT_LEVEL_LFB;
    case 0xd: return remote ? AT_LEVEL_REMOTE_RAM : AT_LEVEL_RAM;
    case 0xe: return AT_LEVEL_PMEM;
    default: return 0;
  }
}

AT_INLINE __u32 at_level_from_bits(__u32 bits) {
  /* Before Zen 4, IBS does not tell a core's own L3 from that of its neighbours. */
  if (bits & AT_LVL_REMOTE_CACHE)
    return (bits & AT_LVL_L3) ? AT_LEVEL_CACHE : AT_LEVEL_REMOTE_CACHE;
  if (bits & AT_LVL_RAM) return AT_LEVEL_RAM;
  if (bits & AT_LVL_L3) return AT_LEVEL_L3;
  if (bits & AT_LVL_L2) return AT_LEVEL_L2;
  if (bits & AT_LVL_LFB) return AT_LEVEL_LFB;
  if (bits & AT_LVL_L1) return AT_LEVEL_L1;
  if (bits & AT_LVL_IO) return AT_LEVEL_IO;
  if (bits & AT_LVL_UNCACHED) return AT_LEVEL_UNCACHED;
  return 0;
}

AT_INLINE __u32 at_level_of(__u64 data_src) {
  const __u32 bits = (data_src >> 5) & 0x3fff;
  /* Intel pairs level number L3 with the older bits for remote RAM, and for an L3 miss. */
  if (bits & AT_LVL_REMOTE_RAM) return AT_LEVEL_REMOTE_RAM;
  const bool remote = ((data_src >> 37) & 1) != 0;
  __u32 level = at_level_from_number((data_src >> 33) & 0xf, remote);
  /* SPE tells only that another chip has answered, so this is the nearest that it can have been. */
  if (level == 0 && remote) return AT_LEVEL_REMOTE_CACHE;
  if (level == 0) level = at_level_from_bits(bits);
  if ((bits & (AT_LVL_HIT | AT_LVL_MISS)) != AT_LVL_MISS) return level;
  if (level == AT_LEVEL_L1) return AT_LEVEL_L1_MISS;
  if (level == AT_LEVEL_L2) return AT_LEVEL_L2_MISS;
  return level == AT_LEVEL_L3 ? (__u32)AT_LEVEL_L3_MISS : level;
}

AT_INLINE void at_set_data_src(struct at_sample* sample, __u64 data_src) {
  sample->flags |= AT_HAS_DATA_SRC;
  sample->data_src = data_src;
  sample->op = (__u8)at_op_of(data_src);
  sample->level = (__u8)at_level_of(data_src);
}
