/* The memory through which userspace steers the programs and reads their counts. */
#pragma once

#include "bundle.h"
#include "event_traits.h"
#include "filter.h"
#include "slice.h"
#include "table.h"

/* Narrows events that fire for every task on a CPU down to the target. */
enum at_scope {
  AT_SCOPE_ANY,
  AT_SCOPE_USER,
  AT_SCOPE_PROCESSES,
  AT_SCOPE_THREADS,
  AT_SCOPE_CGROUP
};

/* Work that is done only when the filter, the grouping or the recording uses its result. */
enum at_want {
  AT_WANT_COMM = 1 << 0,
  AT_WANT_CGROUP = 1 << 1,
  AT_WANT_FAULT_KIND = 1 << 2,
  AT_WANT_CHAIN = 1 << 3,
  AT_WANT_MEMORY_FIELDS = 1 << 4, /* weight and data_src */
  AT_WANT_PAGE_SIZE = 1 << 5,
  AT_WANT_PHYS_ADDR = 1 << 6,
  AT_WANT_LATENCIES = 1 << 7,
  AT_WANT_TRANSACTION = 1 << 8,
  AT_WANT_REGISTERS = 1 << 9,
  AT_WANT_BRANCHES = 1 << 10,
  AT_WANT_BRANCHES_AS_CHAIN = 1 << 11,
  AT_WANT_USER_STACK = 1 << 12,
  AT_WANT_IDS = 1 << 13, /* kept samples always get them */
  AT_WANT_RATIONED_STACK = 1 << 14,
};

/* Fixed for a run, and read-only, so that loading removes what the run does not use. */
struct at_settings {
  struct at_filter filter;
  struct at_grouping grouping;
  __u64 fault_period; /* one completed fault in this many is a sample */
  __u32 wakeup_bytes; /* the reader is woken each time a ring has taken this much */
  __u32 want;         /* at_want bits for kept samples */
  __u32 filter_wants; /* those that must be ready before the filter runs */
  __u32 recovers_addresses;
  __u32 filter_needs_recovery; /* it tests what a timer sample gets from its recipe */
  __u32 aggregate;
  __u32 defers_clock;  /* the table reads the clock, for the samples that need it */
  __u32 longest_tick;  /* the ns for which the kernel's count of ticks may stand still */
  __u32 filters_early; /* any of these three brings in shortcuts.bpf.h */
  __u32 counts_early;
  __u32 sends_early;
  __u32 scope_uid;
  __u32 command_pid;   /* 0 without a command */
  __u32 pid_namespace; /* the inode of ours; 0 in the initial one */
  __u32 event_count;
  __u32 knows_traits; /* there is one event, whose traits opening it cannot change */
  __u32 known_traits;
  __u32 is_sliced;
  __u32 keeps_ledgers;   /* a fault is weighed by its thread's count: see ledger.h */
  __u32 targets_threads; /* members, and the keys of filtered_faults, are tids */
  __u32 joins_at_exit;   /* nobody lists the target's processes, so each is told as it exits */
};

/* By its end a task has lost its number in a pid namespace, and is no longer the current one, whose
 * user and cgroup tell whether it is in the target. */
AT_INLINE bool at_must_remember_exits(AT_SETTING struct at_settings* of_run) {
  return of_run->pid_namespace != 0 || of_run->joins_at_exit != 0;
}

/* The flags that a row of the counting shortcut can have. */
enum { AT_EARLY_FIELDS = AT_HAS_TIME | AT_HAS_PERIOD | AT_HAS_ADDR | AT_HAS_PID | AT_HAS_TID };

enum { AT_MAX_EVENTS = 16 };

/* Stands for the kfunc bpf_rdonly_cast, whose id the loader puts in. Declared as a kfunc, it
 * would make libbpf read all of the kernel's types. */
enum { AT_CAST_CALL = 0x7ca57 };

/* Written by userspace while the programs run. */
struct at_control {
  struct at_threshold threshold;
  __u32 armed;                 /* starts and stops all threads and CPUs at once */
  __u32 scope;                 /* an at_scope; known only once attaching has succeeded */
  __u32 bank;                  /* the half of each table that the programs use */
  __u32 traits[AT_MAX_EVENTS]; /* of each event */
  struct at_slice slice;
  __u64 timer_period; /* if a budget has changed it, which samples would not tell; else 0 */
  /* A fault that slept and took this long is rare, and is kept at any time with a weight of 1. */
  __u64 rare_minor_latency;
  __u64 rare_major_latency;
  /* BPF clears each of these two flags, and wakes the reader, when the thing that it names happens.
   */
  __u32 tells_sleep; /* a fault falls asleep, or ends after a sleep */
  __u32 tells_hit;   /* the target has a hit */
  /* Some source, this one or a sibling, wants the members' counts of faults as they exit. */
  __u32 counts_at_exit;
};

/* A thread of the target that has fallen asleep in a page fault. */
struct at_sleeper {
  __u64 task; /* the kernel's address of it; 0 once the fault has ended */
  __u64 since;
  __u64 woke_at; /* 0 while it sleeps */
  /* The thread's counts and ip tell whether it is still in the same fault. */
  __u64 faults;
  __u64 sleeps;
  __u64 ip;
};

/* A fault whose end has not been seen this long after its thread woke has ended unseen. */
enum { AT_SLEEPERS = 512, AT_SLEEPER_WAYS = 4, AT_LONGEST_WAKING_NS = 10000000 };

enum at_member_step {
  AT_MEMBER_JOINED,
  AT_MEMBER_EXITING, /* told only with at_control.counts_at_exit, and without the CPU time */
  AT_MEMBER_LEFT,    /* for good, once it has been reaped */
};

/* What has become of a process or thread of the target. */
struct at_member_news {
  __u32 id;
  __u32 step;
  /* The news of a joining ends here. The rest is of the whole life. */
  __u64 cpu_ns;
  __u64 birth;
  __u64 faults;
  __u64 filtered_faults; /* the weights of the samples that the filter has dropped */
  __u64 comm[AT_COMM_WORDS];
};

enum { AT_JOINING_BYTES = __builtin_offsetof(struct at_member_news, cpu_ns) };

enum { AT_MEMBER_NEWS_BYTES = 512 * 1024 };

struct at_counters {
  __u64 runs; /* also outside the target: compared with the events' counts to find skipped runs */
  __u64 seen;
  __u64 filtered;
  __u64 lost;
  __u64 filtered_latency_sum;
  __u64 filtered_latency_max;
  __u64 open_faults; /* begun in a slice, less those that ended here; only the sum has a meaning */
  __u64 hits_in_target; /* counted only under a budget */
  __u64 rare_faults;
  __u64 crowded_sleepers; /* that found no place among the others */
  __u64 switches;         /* that ran the program which looks for sleepers */
  __u64 sampled_ns;       /* the time that the timer's ticks in the target stand for */
};

/* One for each CPU. The kernel runs one perf_event program at a time on a CPU, so none of this
 * needs atomics. */
struct at_cpu {
  struct at_counters counters;
  struct at_slice_tally tally;
  __u64 faults_since_sample;
  __u32 bytes_since_wakeup;
  __u32 table_evictions;
  __u64 kept_before_evictions; /* the samples that had been kept before the first of those */
  __u64 bypass_left;           /* samples still to be sent past a table that was thrashing */
  __u64 clock_time;            /* the last that the table read */
  __u64 clock_tick;            /* the jiffy for which that holds; 0 for none */
  struct at_candidate candidate;
  struct at_bundle bundle; /* last, since it is never cleared: the reader keeps count of bundles */
} __attribute__((aligned(64)));

/* What the shortcuts keep for a CPU. Unlike at_cpu, it is found without a look-up. */
struct at_shortcut_lane {
  __u64 counting_tick;  /* the jiffy in which rows may be added to; 0 for none */
  __u64 interval_start; /* of that jiffy */
  /* The hits that the shortcuts have dealt with, which are in none of at_counters. */
  __u64 kept;
  __u64 dropped;
} __attribute__((aligned(64)));

/* Further CPUs take no shortcuts. */
enum { AT_SHORTCUT_LANES = 1024 };

/* Replayed samples, packed as at_candidate but with only the extra words that each has. */
enum { AT_REPLAY_BYTES = 256 * 1024 };

struct at_replay_input {
  /* The slack lets the verifier see that a whole at_candidate fits at any offset. */
  __u64 words[(AT_REPLAY_BYTES + sizeof(struct at_candidate)) / 8];
  /* On the stack, the verifier of Linux 6.12 would follow it through every turn of the loop. */
  __u64 next_word;
};

enum { AT_MEMBER_WORDS = (1 << AT_PID_BITS) / 64 };
