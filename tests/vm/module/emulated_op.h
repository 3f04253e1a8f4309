// SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note
// Writing an array of emulated_op to the device executes the operations in the calling thread.
// Each one that passes an active event's hardware filter gives that event exactly one sample,
// whatever its period. Compiles as kernel C and as user-space C or C++.
#ifndef EMULATED_OP_H
#define EMULATED_OP_H

#include <linux/types.h>

#define EMULATED_PMU_DEVICE "/dev/emulated_pmu"

enum {
  EMULATED_MAX_BRANCHES = 8,
  // The period of every event that was opened with a frequency.
  EMULATED_FREQ_PERIOD = 10000,
};

enum emulated_op_kind {
  EMULATED_LOAD,
  EMULATED_STORE,
  EMULATED_OTHER,
  EMULATED_BRANCH,
  EMULATED_TRACE,  // gives no sample, and only adds its bytes to Intel PT
};

enum emulated_op_flag {
  // PEBS unless batched, and IBS: this sample throttles the event until the next tick.
  EMULATED_THROTTLE = 1 << 0,
  // SPE: the chunk that holds this record is flagged COLLISION.
  EMULATED_COLLISION = 1 << 1,
  // SPE: the byte 0xff, which starts no packet, follows the record's first packet.
  EMULATED_DAMAGED = 1 << 2,
  // SPE: the record breaks off inside a packet, and its chunk ends PARTIAL and TRUNCATED.
  EMULATED_PARTIAL = 1 << 3,
  // IBS: the operation is one of a virtual machine that the thread runs.
  EMULATED_IN_GUEST = 1 << 4,
};

struct emulated_branch {
  __u64 from;
  __u64 to;
  __u32 cycles;  // 16 bits reach the sample
  __u32 mispredicted;
};

struct emulated_op {
  __u64 ip;           // with the top bit set, the operation runs in kernel mode
  __u64 addr;         // data address, or a branch's target; on IBS, 0 means not valid
  __u64 phys_addr;    // IBS and SPE; 0 means not valid. For PEBS the kernel translates addr
  __u64 data_src;     // PEBS and IBS: a perf_mem_data_src, which words.c puts as the driver would
  __u64 transaction;  // PEBS: PERF_TXN_* bits
  __u64 spe_events;   // SPE: the events packet
  __u32 kind;         // an emulated_op_kind
  __u32 flags;        // emulated_op_flag bits
  __u32 latency;      // PEBS access, IBS miss or fetch, SPE total; in cycles
  __u16 instruction_latency;  // PEBS whole instruction, IBS tag to retire, SPE issue
  __u16 translation_latency;  // IBS TLB refill (raw data only), SPE translation
  __u16 spe_source;           // SPE: the data source packet of a load
  __u16 spe_subclass;         // SPE: further bits for the operation packet's low byte
  __u32 branch_count;
  struct emulated_branch branches[EMULATED_MAX_BRANCHES];  // PEBS: the branch stack, newest first
  __u32 trace_size;
  char trace[60];
};

#endif
