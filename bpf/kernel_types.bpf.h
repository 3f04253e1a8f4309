/* The few kernel members that the programs read. CO-RE finds their offsets at load time. */
#pragma once

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The public context, spelled out so that no header of the target architecture is needed. */
#if defined(__TARGET_ARCH_x86)
enum { AT_REGISTER_WORDS = 21, AT_IP_REGISTER = 16 };
#elif defined(__TARGET_ARCH_arm64)
enum { AT_REGISTER_WORDS = 34, AT_IP_REGISTER = 32 };
#else
#error "addrtop supports x86-64 and arm64"
#endif

struct bpf_perf_event_data {
  __u64 regs[AT_REGISTER_WORDS];
  __u64 sample_period;
  __u64 addr;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

union perf_sample_weight___at {
  __u64 full;
};

union perf_mem_data_src___at {
  __u64 val;
};

struct perf_raw_frag {
  void* data;
  __u32 size;
};

struct perf_raw_record {
  struct perf_raw_frag frag;
};

struct perf_sample_data {
  __u64 sample_flags;
  struct perf_raw_record* raw;
  __u64 txn;
  __u64 phys_addr;
  __u64 addr;
  __u64 data_page_size;
  union perf_sample_weight___at weight;
  union perf_mem_data_src___at data_src;
};

struct perf_event_attr___at {
  __u64 sig_data;
};

struct perf_event {
  struct perf_event_attr___at attr;
};

struct bpf_perf_event_data_kern {
  void* regs;
  struct perf_sample_data* data;
  struct perf_event* event;
};

struct bpf_array {
  void* pptrs[1];
};

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[1];
};

/* On x86-64. */
struct thread_struct {
  unsigned long fsbase;
  unsigned long gsbase;
};

/* Odd while the mappings are being changed. Before Linux 6.14 the member is missing, or a number.
 */
struct seqcount {
  unsigned int sequence;
};

struct mm_struct {
  struct seqcount mm_lock_seq;
};

struct list_head {
  struct list_head* next;
};

struct signal_struct {
  struct {
    int counter;
  } live;
  struct list_head thread_head;
  struct task_struct* group_exec_task;
  struct {
    unsigned int sequence;
  } stats_lock;
  __u64 sum_sched_runtime;
  unsigned long min_flt;
  unsigned long maj_flt;
};

struct sched_entity {
  __u64 sum_exec_runtime;
};

struct kernfs_node {
  __u64 id;
};

struct cgroup {
  struct kernfs_node* kn;
};

struct css_set {
  struct cgroup* dfl_cgrp;
};

struct task_struct {
  unsigned int __state; /* NOLINT(bugprone-reserved-identifier) */
  unsigned int flags;
  unsigned long jobctl;
  unsigned long nvcsw;
  unsigned long min_flt;
  unsigned long maj_flt;
  struct sched_entity se;
  struct signal_struct* signal;
  struct mm_struct* mm;
  struct css_set* cgroups;
  int pid;
  int tgid;
  __u64 start_time;
  char comm[16];
  struct task_struct* group_leader;
  struct list_head thread_node;
  struct pid* thread_pid;
  __u64 parent_exec_id;
  __u64 self_exec_id;
  unsigned long numa_faults_locality[3];
  struct thread_struct thread;
};

struct file;
struct vm_operations_struct;

struct vm_area_struct {
  unsigned long vm_start;
  unsigned long vm_end;
  unsigned long vm_flags;
  struct file* vm_file;
  const struct vm_operations_struct* vm_ops;
};

#pragma clang attribute pop

enum { AT_VM_WRITE = 0x2, AT_VM_MAYSHARE = 0x80 };
