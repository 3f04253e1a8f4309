/* The one record that every source produces. */
#pragma once

#include "shared.h"

/* Recordings store the numbers of every enum in this file: append, never renumber. */

enum at_sample_flag {
  AT_HAS_TIME = 1 << 0,
  AT_HAS_PID = 1 << 1,
  AT_HAS_TID = 1 << 2,
  AT_HAS_CPU = 1 << 3,
  AT_HAS_IP = 1 << 4,
  AT_HAS_ADDR = 1 << 5,
  AT_HAS_LATENCY = 1 << 6,
  AT_HAS_DATA_SRC = 1 << 7,
  AT_HAS_PERIOD = 1 << 8, /* without it `period` is 1, so that the sample still has a weight */
  AT_HAS_CGROUP = 1 << 9,
  AT_IN_KERNEL = 1 << 10,    /* meaningful with AT_HAS_IP */
  AT_IS_ROW = 1 << 11,       /* stands for several samples: see AT_EXTRA_ROW */
  AT_CHAIN_CUT = 1 << 12,    /* the call chain was longer than a record can hold */
  AT_CHAIN_BROKEN = 1 << 13, /* unwinding failed before the outermost frame */
  AT_IP_ROLE = 3 << 14,      /* these two bits hold an at_ip_role */
};

/* What the ip has to do with the sampled access. A timer sample's recovery tells that instead. */
enum at_ip_role {
  AT_IP_IS_INEXACT = 0,
  AT_IP_ACCESSES = 1 << 14,   /* it is that of the very instruction */
  AT_IP_FOLLOWS = 2 << 14,    /* it is that of the next one, as after an x86 watchpoint */
  AT_IP_IS_FETCHED = 3 << 14, /* the access was the fetch of the instruction itself */
};

/* Where the access was served. 0 is unknown. */
enum at_level {
  AT_LEVEL_L1 = 1,
  AT_LEVEL_L1_MISS,
  AT_LEVEL_LFB,
  AT_LEVEL_L2,
  AT_LEVEL_L2_MISS,
  AT_LEVEL_L3,
  AT_LEVEL_L4,
  AT_LEVEL_CACHE,
  AT_LEVEL_L3_MISS,
  AT_LEVEL_RAM,
  AT_LEVEL_REMOTE_CACHE,
  AT_LEVEL_REMOTE_RAM,
  AT_LEVEL_CXL,
  AT_LEVEL_PMEM,
  AT_LEVEL_UNCACHED,
  AT_LEVEL_IO,
  AT_LEVEL_MINOR_FAULT,
  AT_LEVEL_MAJOR_FAULT,
  AT_LEVEL_COUNT,
};

/* Bits, since an atomic both loads and stores. 0 is unknown. */
enum at_op { AT_OP_LOAD = 1, AT_OP_STORE = 2, AT_OP_PREFETCH = 4, AT_OP_EXEC = 8 };

/* 0 is unknown, or not a fault. */
enum at_fault { AT_FAULT_FIRST_TOUCH = 1, AT_FAULT_COW, AT_FAULT_FILE, AT_FAULT_MAJOR };

/* Whether a timer sample's address could be worked out from the registers, or why not. 0 for other
 * sources. */
enum at_recovery {
  AT_RECOVERED = 1,
  AT_RECOVERED_AT_BRANCH_TARGET, /* less certain: a jump may have led past the instruction */
  AT_NO_MEMORY_OPERAND,
  AT_REGISTER_OVERWRITTEN,
  AT_GATHER,
  AT_UNKNOWN_PREDECESSOR,
  AT_NO_BOUNDARIES,
  AT_UNREADABLE_CODE,
  AT_UNSUPPORTED_FORM,
  AT_KERNEL_MODE,            /* in the kernel, and without an address */
  AT_RECOVERED_BY_INFERENCE, /* less certain: no file tells where the instructions start */
  AT_RECOVERED_BY_REREADING, /* less certain: an overwritten register was loaded again */
  AT_RECOVERED_IN_KERNEL,
  AT_LIKELY_IN_KERNEL, /* less certain, for any of the three reasons above */
  AT_INTERRUPTS_OFF,   /* the tick waited until the kernel enabled interrupts */
  AT_RECOVERY_COUNT,
};
static_assert(AT_RECOVERY_COUNT <= 16, "a recovery has four bits");

AT_INLINE bool at_is_less_certain(__u32 recovery) {
  const __u32 all = 1U << AT_RECOVERED_AT_BRANCH_TARGET | 1U << AT_RECOVERED_BY_INFERENCE |
                    1U << AT_RECOVERED_BY_REREADING | 1U << AT_LIKELY_IN_KERNEL;
  return (all >> recovery & 1) != 0;
}

/* A row of counts may keep neither its address nor its mode, and its recovery still tells both. */
AT_INLINE bool at_is_recovered(__u32 recovery) {
  return recovery == AT_RECOVERED || recovery == AT_RECOVERED_IN_KERNEL ||
         at_is_less_certain(recovery);
}
AT_INLINE bool at_is_of_kernel(__u32 recovery) {
  return recovery == AT_KERNEL_MODE || recovery == AT_RECOVERED_IN_KERNEL ||
         recovery == AT_LIKELY_IN_KERNEL || recovery == AT_INTERRUPTS_OFF;
}

enum { AT_UNKNOWN_EVENT = 255 };

/* A field whose flag is clear holds 0, so that equal samples are equal bytes. */
struct at_sample {
  __u16 flags;
  __u16 cpu;
  __u8 level;
  __u8 op;
  __u8 fault;
  __u8 page_shift; /* log2 of the data page's size; 0 is unknown */
  __u32 pid;
  __u32 tid;
  __u64 time; /* ns; CLOCK_MONOTONIC for live sources */
  __u64 ip;
  __u64 addr;
  __u64 latency;  /* in the run's unit: cycles or ns */
  __u64 data_src; /* perf_mem_data_src, as the driver gave it */
  __u64 period;
  __u32 cgroup;      /* low half of the cgroup v2 id */
  __u8 event;        /* index into the run's events, or AT_UNKNOWN_EVENT */
  __u8 access;       /* see at_access */
  __u16 extra_words; /* 64-bit words that follow this struct */
};
static_assert(sizeof(struct at_sample) == 72, "the replay program and the rings rely on this size");
#ifdef __cplusplus
static_assert(__has_unique_object_representations(at_sample), "padding would carry stale bytes");
#endif

/* `width` is in bytes; it is kept if it is a power of two, and 0 is unknown. */
AT_INLINE __u8 at_access(__u32 recovery, __u32 width) {
  __u32 code = 0;
  for (__u32 shift = 0; shift < 7; shift++) code = width == 1U << shift ? shift + 1 : code;
  return (__u8)(code << 4 | recovery);
}
AT_INLINE __u32 at_recovery_of(const struct at_sample* sample) { return sample->access & 0xfU; }
AT_INLINE __u32 at_width_of(const struct at_sample* sample) {
  return (1U << (sample->access >> 4)) >> 1;
}

/* The words after a sample are blocks: one header word, then the block's own words. */
enum at_extra_kind {
  /* Count, then latency sum. Always first. The sample's `latency` is then the maximum, its
   * `period` the sum and its `time` the earliest. */
  AT_EXTRA_ROW = 1,
  AT_EXTRA_KERNEL_CHAIN, /* innermost frame first */
  AT_EXTRA_USER_CHAIN,
  /* Each of the next five is one word, and is left out where the value is unknown. */
  AT_EXTRA_PHYS_ADDR,
  AT_EXTRA_INSTRUCTION_LATENCY, /* cycles, for the whole instruction */
  AT_EXTRA_ISSUE_LATENCY,       /* cycles from dispatch to issue */
  AT_EXTRA_TRANSLATION_LATENCY, /* cycles spent translating the address */
  AT_EXTRA_TRANSACTION,         /* perf's PERF_TXN word */
  AT_EXTRA_REGISTERS,           /* a mask of perf's register numbers, then a value for each bit */
  AT_EXTRA_BRANCHES,            /* perf_branch_entry: from, to and flags; the newest first */
  /* Only on the way to the unwinder: the user registers, as in AT_EXTRA_REGISTERS, and the stack
   * from their stack pointer up. */
  AT_EXTRA_USER_REGISTERS,
  AT_EXTRA_USER_STACK,
  AT_EXTRA_COUNTERS, /* the value of each counter that the run reads with its samples */
  AT_EXTRA_NODE,     /* one word: the NUMA node of the data's page, as looked up soon after */
  /* Only on the way to the lead-up: the Intel PT that ends at the sample. It is last, and does not
   * count toward AT_MAX_EXTRA_WORDS. */
  AT_EXTRA_TRACE,
};

/* perf's numbers of the registers that a sample can carry: the general ones, the ip and the flags.
 */
#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#define AT_GENERAL_REGISTERS 0x1ffffffffULL
#else
#define AT_GENERAL_REGISTERS \
  0xff03ffULL /* without the segment registers, which PEBS does not record */
#endif

enum { AT_MAX_EXTRA_WORDS = 1024, AT_COMM_WORDS = 2 };

/* Enough of a stack to get out of a library's functions, and on to the program's frame pointers. */
enum { AT_STACK_TOP_WORDS = 64 };

AT_INLINE __u64 at_extra_header(__u32 kind, __u32 words) { return (__u64)kind << 32 | words; }

/* A sample on its way through the filter, which can also test the thread's name. */
struct at_candidate {
  __u64 comm[AT_COMM_WORDS]; /* zero-padded; all zero if unknown */
  struct at_sample sample;
  __u64 extra[AT_MAX_EXTRA_WORDS];
};
