/* Turns what an SPE record says about an access into perf_mem_data_src, as perf does. */
#pragma once

#include "data_source.h"
#include "spe_packets.h"

/* Each design of core numbers its data sources in its own way. */
enum at_spe_core { AT_SPE_CORE_UNKNOWN, AT_SPE_CORE_NEOVERSE, AT_SPE_CORE_AMPERE_ONE };

enum at_spe_event {
  AT_SPE_L1_ACCESS = 1 << 2,
  AT_SPE_L1_REFILL = 1 << 3,
  AT_SPE_TLB_ACCESS = 1 << 4,
  AT_SPE_TLB_WALK = 1 << 5,
  AT_SPE_LLC_ACCESS = 1 << 8,
  AT_SPE_LLC_MISS = 1 << 9,
  AT_SPE_REMOTE = 1 << 10,
};

/* With Neoverse's numbers. */
enum at_spe_source {
  AT_SPE_FROM_L1 = 0x0,
  AT_SPE_FROM_L2 = 0x8,
  AT_SPE_FROM_PEER_CORE = 0x9,
  AT_SPE_FROM_OWN_CLUSTER = 0xa,
  AT_SPE_FROM_SYSTEM_CACHE = 0xb,
  AT_SPE_FROM_OTHER_CLUSTER = 0xc,
  AT_SPE_FROM_OTHER_CHIP = 0xd,
  AT_SPE_FROM_RAM = 0xe,
  AT_SPE_FROM_UNKNOWN = 0xff,
};

#define AT_SRC_LEVEL(bits, number) ((__u64)(bits) << 5 | (__u64)(number) << 33)
#define AT_SRC_NO_LEVEL AT_SRC_LEVEL(1, 0xf)
#define AT_SRC_SNOOP_UNKNOWN (1ULL << 19)
#define AT_SRC_SNOOP_NONE (1ULL << 20)
#define AT_SRC_SNOOP_HIT (1ULL << 21)
#define AT_SRC_LOCKED (1ULL << 25)
#define AT_SRC_TLB_HIT (1ULL << 27)
#define AT_SRC_TLB_MISS (1ULL << 28)
#define AT_SRC_TLB_WALKER (1ULL << 31)
#define AT_SRC_REMOTE (1ULL << 37)
#define AT_SRC_PEER (1ULL << 39)

AT_INLINE __u32 at_spe_core_of(__u64 midr) {
  const __u32 implementer_and_part = (__u32)midr & 0xff00fff0;
  switch (implementer_and_part) {
    case 0x4100d0c0: /* Neoverse N1 */
    case 0x4100d490: /* N2 */
    case 0x4100d400: /* V1 */
    case 0x4100d4f0: /* V2 */
    case 0x4100d840: /* V3 */
    case 0x4100d4b0: /* Cortex-A78C */
    case 0x4100d4d0: /* A715 */
    case 0x4100d810: /* A720 */
    case 0x4100d890: /* A720AE */
    case 0x4100d870: /* A725 */
    case 0x4100d440: /* X1 */
    case 0x4100d4c0: /* X1C */
    case 0x4100d4e0: /* X3 */
    case 0x4100d820: /* X4 */
    case 0x4100d850: /* X925 */
    case 0x4e000100: /* NVIDIA Olympus */
    case 0x6d00d490: /* Azure Cobalt 100, which is an N2 */ return AT_SPE_CORE_NEOVERSE;
    case 0xc000ac40: return AT_SPE_CORE_AMPERE_ONE;
    default: return AT_SPE_CORE_UNKNOWN;
  }
}

AT_INLINE __u64 at_spe_source_from_ampere(__u64 source) {
  switch (source) {
    case 0x0: return AT_SPE_FROM_PEER_CORE;
    case 0x3: return AT_SPE_FROM_SYSTEM_CACHE;
    case 0x5: return AT_SPE_FROM_OTHER_CHIP;
    case 0x7: return AT_SPE_FROM_RAM;
    case 0x8: return AT_SPE_FROM_L1;
    case 0x9: return AT_SPE_FROM_L2;
    default: return AT_SPE_FROM_UNKNOWN;
  }
}

/* 0 for a source that has no known meaning. */
AT_INLINE __u64 at_spe_level_from_source(__u64 source) {
  const __u64 l2_hit = AT_SRC_LEVEL(AT_LVL_L2 | AT_LVL_HIT, 2);
  const __u64 l3_hit = AT_SRC_LEVEL(AT_LVL_L3 | AT_LVL_HIT, 3);
  switch (source) {
    case AT_SPE_FROM_L1: return AT_SRC_LEVEL(AT_LVL_L1 | AT_LVL_HIT, 1) | AT_SRC_SNOOP_NONE;
    case AT_SPE_FROM_L2: return l2_hit | AT_SRC_SNOOP_NONE;
    case AT_SPE_FROM_PEER_CORE: return l2_hit | AT_SRC_PEER;
    case AT_SPE_FROM_OWN_CLUSTER:
    case AT_SPE_FROM_OTHER_CLUSTER: return l3_hit | AT_SRC_PEER;
    case AT_SPE_FROM_SYSTEM_CACHE: return l3_hit | AT_SRC_SNOOP_HIT;
    /* The core cannot tell the other chip's caches from its memory. */
    case AT_SPE_FROM_OTHER_CHIP: return AT_SRC_NO_LEVEL | AT_SRC_REMOTE | AT_SRC_PEER;
    case AT_SPE_FROM_RAM: return AT_SRC_LEVEL(AT_LVL_RAM | AT_LVL_HIT, 0xd) | AT_SRC_SNOOP_NONE;
    default: return 0;
  }
}

AT_INLINE __u64 at_spe_level_from_events(__u64 events) {
  __u64 bits = 0;
  if (events & (AT_SPE_LLC_ACCESS | AT_SPE_LLC_MISS)) {
    bits = AT_LVL_L3 | (events & AT_SPE_LLC_MISS ? AT_LVL_MISS : AT_LVL_HIT);
  } else if (events & (AT_SPE_L1_ACCESS | AT_SPE_L1_REFILL)) {
    bits = AT_LVL_L1 | (events & AT_SPE_L1_REFILL ? AT_LVL_MISS : AT_LVL_HIT);
  }
  return AT_SRC_LEVEL(bits, 0) | (events & AT_SPE_REMOTE ? AT_SRC_REMOTE : 0);
}

AT_INLINE __u64 at_spe_level(const struct at_spe_parser* record, __u32 core, bool is_store,
                             __u64 events) {
  if (core == AT_SPE_CORE_UNKNOWN) return at_spe_level_from_events(events);
  /* These cores do not say where a store went. */
  if (is_store) return AT_SRC_NO_LEVEL | AT_SRC_SNOOP_UNKNOWN;
  __u64 source = record->values[AT_SPE_SOURCE];
  if (core == AT_SPE_CORE_AMPERE_ONE) source = at_spe_source_from_ampere(source);
  const __u64 level = at_spe_has(record, AT_SPE_SOURCE) ? at_spe_level_from_source(source) : 0;
  return level != 0 ? level : at_spe_level_from_events(events);
}

/* Of a load or a store. */
AT_INLINE __u64 at_spe_data_src(const struct at_spe_parser* record, __u32 core) {
  const __u64 operation = record->values[AT_SPE_OPERATION];
  const __u64 events = at_spe_has(record, AT_SPE_EVENTS) ? record->values[AT_SPE_EVENTS] : 0;
  const bool is_store = (operation & 1) != 0;
  __u64 data_src = (__u64)(is_store ? AT_OP_STORE : AT_OP_LOAD) << 1;
  data_src |= at_spe_level(record, core, is_store, events);
  if (events & (AT_SPE_TLB_ACCESS | AT_SPE_TLB_WALK)) {
    data_src |= AT_SRC_TLB_WALKER | (events & AT_SPE_TLB_WALK ? AT_SRC_TLB_MISS : AT_SRC_TLB_HIT);
  }
  const bool is_atomic_or_exclusive = (operation & 0xe2) == 0x02 && (operation & 0x0c) != 0;
  return is_atomic_or_exclusive ? data_src | AT_SRC_LOCKED : data_src;
}
