// SPDX-License-Identifier: GPL-2.0
// The perf_mem_data_src that each family's driver gives for an access. An operation names its level
// by number, and the drivers differ from that plain form, from each other, and between kernels.
#include "emulated_pmu.h"

#define HIT_IN(bits) (PERF_MEM_S(LVL, bits) | PERF_MEM_S(LVL, HIT))
#define NUMBER(level) PERF_MEM_S(LVLNUM, level)
#define REMOTE PERF_MEM_S(REMOTE, REMOTE)

static u64 op_bits(const struct emulated_op* op) {
  return op->kind == EMULATED_STORE ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD);
}

static union perf_mem_data_src asked(const struct emulated_op* op) {
  return (union perf_mem_data_src){.val = op->data_src};
}

static u64 intel_level(const struct emulated_op* op, bool since_skylake) {
  const bool remote = asked(op).mem_remote;
  switch (asked(op).mem_lvl_num) {
    case PERF_MEM_LVLNUM_L1: return HIT_IN(L1) | NUMBER(L1) | PERF_MEM_S(SNOOP, NONE);
    case PERF_MEM_LVLNUM_L2: return HIT_IN(L2) | NUMBER(L2) | PERF_MEM_S(SNOOP, NONE);
    case PERF_MEM_LVLNUM_L3: return HIT_IN(L3) | NUMBER(L3) | PERF_MEM_S(SNOOP, NONE);
    case PERF_MEM_LVLNUM_RAM:
      if (!remote) return HIT_IN(LOC_RAM) | NUMBER(RAM) | PERF_MEM_S(SNOOP, HIT);
      if (since_skylake)
        return PERF_MEM_S(LVL, HIT) | NUMBER(RAM) | REMOTE | PERF_MEM_S(SNOOP, NONE);
      return HIT_IN(REM_RAM1) | NUMBER(L3) | REMOTE | PERF_MEM_S(SNOOP, HIT);
    default: return PERF_MEM_S(LVL, MISS) | NUMBER(L3) | PERF_MEM_S(SNOOP, NA);
  }
}

u64 intel_word(const struct emulated_op* op, enum intel_family family) {
  const u64 tlb_hit = PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1) | PERF_MEM_S(TLB, L2);
  if (family == INTEL_SKYLAKE && op->kind == EMULATED_STORE) {
    const bool hit = asked(op).mem_lvl_num == PERF_MEM_LVLNUM_L1;
    return op_bits(op) | PERF_MEM_S(LVL, L1) |
           (hit ? PERF_MEM_S(LVL, HIT) : PERF_MEM_S(LVL, MISS)) | PERF_MEM_S(SNOOP, NA) |
           PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA);
  }
  // Kernels without upstream's 89dc568e8c0b take the operation from the table for loads.
  const u64 operation = family == INTEL_ATOM ? PERF_MEM_S(OP, LOAD) : op_bits(op);
  return operation | intel_level(op, family != INTEL_WESTMERE && family != INTEL_ATOM) | tlb_hit;
}

static u64 amd_level(const struct emulated_op* op, int generation) {
  const unsigned int level = asked(op).mem_lvl_num;
  if (level == PERF_MEM_LVLNUM_L1) return HIT_IN(L1) | NUMBER(L1);
  if (level == PERF_MEM_LVLNUM_L2) return HIT_IN(L2) | NUMBER(L2);
  if (op->kind == EMULATED_STORE) return PERF_MEM_S(LVL, NA) | NUMBER(NA);
  if (level == PERF_MEM_LVLNUM_L3 && generation >= 4) return HIT_IN(L3) | NUMBER(L3);
  if (level == PERF_MEM_LVLNUM_L3) return HIT_IN(L3) | HIT_IN(REM_CCE1) | NUMBER(ANY_CACHE);
  if (level != PERF_MEM_LVLNUM_RAM) return PERF_MEM_S(LVL, NA) | NUMBER(NA);
  return NUMBER(RAM) | (asked(op).mem_remote ? HIT_IN(REM_RAM1) | REMOTE : HIT_IN(LOC_RAM));
}

u64 amd_word(const struct emulated_op* op, int generation) {
  union perf_mem_data_src word = {.val = op_bits(op) | amd_level(op, generation) |
                                         PERF_MEM_S(SNOOP, NA) | PERF_MEM_S(LOCK, NA) |
                                         PERF_MEM_S(TLB, HIT) | PERF_MEM_S(TLB, L1)};
  if (OLD_PERF && !word.mem_remote) word.mem_lvl_num = 0;
  return word.val;
}

// The source in IbsOpData2, which only a load that missed L2 has.
u64 amd_data2(const struct emulated_op* op, int generation) {
  enum { OWN_L3 = 1, ANY_LOCAL_CACHE = 2, DRAM = 3, OTHER_NODE = 1 << 4 };
  if (op->kind != EMULATED_LOAD) return 0;
  if (asked(op).mem_lvl_num == PERF_MEM_LVLNUM_L3)
    return generation >= 4 ? OWN_L3 : ANY_LOCAL_CACHE;
  if (asked(op).mem_lvl_num != PERF_MEM_LVLNUM_RAM) return 0;
  return DRAM | (asked(op).mem_remote ? OTHER_NODE : 0);
}
