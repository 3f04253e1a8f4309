/* What only the raw registers of AMD's IBS tell. */
#pragma once

#include "sample.h"

/* PERF_SAMPLE_RAW holds a 32-bit word of capabilities, then the registers. */
struct at_ibs_raw {
  __u32 capabilities;
  __u64 registers[5];
} __attribute__((packed));

enum { AT_IBS_FETCH_CONTROL = 0, AT_IBS_FETCH_ADDRESS = 1, AT_IBS_OP_DATA3 = 4 };
enum { AT_IBS_FETCH_RAW_SIZE = 4 + 2 * 8 };

/* The memory that a fetch reads is the code itself. */
AT_INLINE void at_ibs_read_fetch(struct at_sample* sample, const struct at_ibs_raw* raw) {
  const __u64 status = raw->registers[AT_IBS_FETCH_CONTROL];
  sample->op = AT_OP_EXEC;
  sample->flags |= AT_IP_IS_FETCHED;
  sample->addr = raw->registers[AT_IBS_FETCH_ADDRESS];
  if (sample->addr != 0) sample->flags |= AT_HAS_ADDR;
  /* An aborted fetch has neither a latency nor an outcome. */
  if (((status >> 50) & 1) == 0) return;
  sample->latency = (status >> 32) & 0xffff;
  if (sample->latency != 0) sample->flags |= AT_HAS_LATENCY;
  sample->level = ((status >> 51) & 1) != 0 ? AT_LEVEL_L1_MISS : AT_LEVEL_L1;
}

/* 0 where the translation hit the first-level TLB. */
AT_INLINE __u64 at_ibs_translation_latency(const struct at_ibs_raw* raw) {
  return raw->registers[AT_IBS_OP_DATA3] >> 48;
}
