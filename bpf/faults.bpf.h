/* Times page faults by pairing each thread's entry event with its completion event. */
#pragma once

#include "event.bpf.h"

enum presence { PRESENCE_UNKNOWN, PAGE_WAS_MISSING, PAGE_WAS_MAPPED };

enum mapping_trait { CAN_COPY = 1, HAS_FILE = 2, HAS_DRIVER = 4, IS_KNOWN = 8 };

struct known_mapping {
  __u64 start;
  __u64 end;
  __u64 version; /* of the address space; 0 if that is unknown */
  __u64 traits;
};

struct fault_entry {
  __u64 time; /* 0 when no fault is open */
  __u64 addr;
  __u64 numa_faults;
  __u32 presence;
  __u32 weight; /* by time: a fault belongs to the slice in which it begins */
  __u64 slice_start;
  struct at_ledger ledger;
  struct known_mapping last_mapping;
};

/* Task storage has no capacity to run out of, and goes away with its thread. */
struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct fault_entry);
} open_faults SEC(".maps");

AT_INLINE __u64 numa_faults_of(const struct task_struct* task) {
  if (!bpf_core_field_exists(task->numa_faults_locality)) return 0;
  return task->numa_faults_locality[0] + task->numa_faults_locality[1];
}

AT_INLINE __u32 presence_at_entry(struct bpf_perf_event_data* ctx) {
  if (!(READ_KERNEL_CONTEXT(ctx, data, sample_flags) & PERF_SAMPLE_DATA_PAGE_SIZE)) {
    return PRESENCE_UNKNOWN;
  }
  return read_page_size(ctx) != 0 ? PAGE_WAS_MAPPED : PAGE_WAS_MISSING;
}

/* Returns its time, or 0 if it has none that this thread's present fault can have. */
AT_INLINE __u64 close_entry(struct fault_entry* entry, struct at_cpu* state) {
  const __u64 time = entry->time;
  entry->time = 0;
  if (!settings.is_sliced || time == 0) return time;
  if (time < control.slice.enabled_at) return 0;
  state->counters.open_faults--;
  return time;
}

/* Null outside the slices. */
AT_INLINE struct fault_entry* open_entry_in_slice(struct task_struct* task) {
  const __u32 lane = bpf_get_smp_processor_id();
  struct at_cpu* state = bpf_map_lookup_elem(&lanes, &lane);
  if (!state) return 0;
  const __u32 weight = weight_of_hit(state);
  struct fault_entry* entry =
      bpf_task_storage_get(&open_faults, task, 0, weight ? BPF_LOCAL_STORAGE_GET_F_CREATE : 0);
  if (!entry) return 0;
  close_entry(entry, state);
  if (weight == 0) return 0;
  state->counters.open_faults++;
  entry->weight = weight;
  entry->slice_start = control.slice.start;
  return entry;
}

SEC("tailored_event")
int on_fault_entry(struct bpf_perf_event_data* ctx) {
  if (!in_target()) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  struct fault_entry* entry =
      settings.is_sliced
          ? open_entry_in_slice(task)
          : bpf_task_storage_get(&open_faults, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!entry) return 0;
  entry->addr = read_addr(ctx);
  entry->presence = presence_at_entry(ctx);
  if (entry->presence == PAGE_WAS_MAPPED) entry->numa_faults = numa_faults_of(task);
  /* Last, so that our own work stays out of the latency. */
  entry->time = bpf_ktime_get_ns();
  return 0;
}

static long describe_mapping(struct task_struct* task, struct vm_area_struct* vma,
                             struct known_mapping* mapping) {
  (void)task;
  mapping->start = vma->vm_start;
  mapping->end = vma->vm_end;
  const bool can_copy = (vma->vm_flags & (AT_VM_WRITE | AT_VM_MAYSHARE)) == AT_VM_WRITE;
  mapping->traits = IS_KNOWN | (can_copy ? CAN_COPY : 0) | (vma->vm_file ? HAS_FILE : 0) |
                    (vma->vm_ops ? HAS_DRIVER : 0);
  return 0;
}

AT_INLINE __u64 version_of_mappings(const struct task_struct* task) {
  if (!bpf_core_field_exists(task->mm->mm_lock_seq.sequence)) return 0;
  const __u32 sequence = task->mm->mm_lock_seq.sequence;
  return (sequence & 1) ? 0 : task->self_exec_id << 32 | sequence | 1;
}

/* Where faults run programs with interrupts off, a look-up ends in an interrupt of its own, which
 * takes microseconds. So each thread remembers its last. `entry` may be null. */
AT_INLINE __u32 traits_of_mapping(struct task_struct* task, struct fault_entry* entry, __u64 addr) {
  struct known_mapping mapping = {.version = version_of_mappings(task_to_read(task))};
  if (entry && mapping.version != 0 && entry->last_mapping.version == mapping.version &&
      addr >= entry->last_mapping.start && addr < entry->last_mapping.end) {
    return entry->last_mapping.traits;
  }
  bpf_find_vma(task, addr, describe_mapping, &mapping, 0);
  if (entry) entry->last_mapping = mapping;
  return mapping.traits;
}

/* 0 where the kind cannot be known, as when another thread is changing the mappings. */
AT_INLINE __u32 minor_fault_kind(struct task_struct* task, struct fault_entry* entry, __u64 addr) {
  const __u32 presence = entry ? entry->presence : PRESENCE_UNKNOWN;
  /* NUMA balancing also faults on mapped pages, and copies nothing for the program. */
  if (entry && presence == PAGE_WAS_MAPPED && entry->numa_faults != numa_faults_of(task)) return 0;
  const __u32 traits = traits_of_mapping(task, entry, addr);
  if (traits & CAN_COPY) {
    if (presence == PAGE_WAS_MAPPED) return AT_FAULT_COW;
    if (presence != PAGE_WAS_MISSING) return 0;
  }
  if (traits & HAS_FILE) return AT_FAULT_FILE;
  const bool is_anonymous = (traits & (IS_KNOWN | HAS_DRIVER)) == IS_KNOWN;
  return is_anonymous && presence == PAGE_WAS_MISSING ? AT_FAULT_FIRST_TOUCH : 0;
}

/* Under a budget, how many faults the one that has just ended stands for; 0 if it began in a pause.
 * `account` is null for a thread that no slice has met. `slept_at` is 0 unless the fault slept. */
AT_INLINE __u64 weigh_completion(struct at_cpu* state, struct fault_entry* account,
                                 bool began_in_slice, __u64 slept_at, bool major) {
  const __u64 rare_latency = major ? control.rare_major_latency : control.rare_minor_latency;
  if (slept_at != 0 && bpf_ktime_get_ns() - slept_at >= rare_latency) {
    state->counters.rare_faults++;
    if (account) account->ledger.paid++;
    return 1;
  }
  if (!account || !began_in_slice) return control.slice.end == AT_NEVER ? 1 : 0;
  if (!settings.keeps_ledgers) return account->weight;
  return at_weigh_by_count(&account->ledger, account->slice_start,
                           faults_of(bpf_get_current_task_btf()), account->weight);
}

AT_INLINE int complete_fault(struct bpf_perf_event_data* ctx, bool major) {
  const __u32 cpu = bpf_get_smp_processor_id();
  struct at_cpu* state = count_hit(cpu);
  if (!state) return 0;

  struct task_struct* task = bpf_get_current_task_btf();
  struct fault_entry* entry = bpf_task_storage_get(&open_faults, task, 0, 0);
  const __u64 entered = entry ? close_entry(entry, state) : 0;
  const __u64 slept_at = settings.is_sliced ? take_sleep(ctx->regs[AT_IP_REGISTER]) : 0;
  const __u64 weight =
      settings.is_sliced ? weigh_completion(state, entry, entered != 0, slept_at, major) : 1;
  if (weight == 0) return 0;
  if (++state->faults_since_sample < settings.fault_period) return 0;
  state->faults_since_sample = 0;

  const __u64 now = bpf_ktime_get_ns();
  struct at_sample* sample = &state->candidate.sample;
  begin_sample(ctx, &state->candidate, cpu);
  sample->time = now;
  sample->flags |= at_ip_role_of(AT_IS_FAULT, sample);
  sample->period = settings.fault_period * weight;
  sample->level = major ? AT_LEVEL_MAJOR_FAULT : AT_LEVEL_MINOR_FAULT;
  sample->page_shift = at_log2(read_page_size(ctx));
  /* An entry that ended in SIGSEGV stays behind, and must not time another fault. */
  if (entry && entered != 0 && entry->addr == sample->addr) {
    sample->latency = now - entered;
    sample->flags |= AT_HAS_LATENCY;
  } else {
    entry = 0;
    if (slept_at != 0) {
      sample->latency = now - slept_at;
      sample->flags |= AT_HAS_LATENCY;
    }
  }

  if (major) {
    sample->fault = AT_FAULT_MAJOR;
  } else if (settings.filter_wants & AT_WANT_FAULT_KIND) {
    sample->fault = minor_fault_kind(task, entry, sample->addr);
  }
  if (!passes_filter(state, &state->candidate)) {
    book_filtered_fault(sample);
    return 0;
  }
  if (!major && (settings.want & ~settings.filter_wants & AT_WANT_FAULT_KIND)) {
    sample->fault = minor_fault_kind(task, entry, sample->addr);
  }
  finish_sample(ctx, state, cpu);
  return 0;
}

SEC("tailored_event")
int on_minor_fault(struct bpf_perf_event_data* ctx) { return complete_fault(ctx, false); }

SEC("tailored_event")
int on_major_fault(struct bpf_perf_event_data* ctx) { return complete_fault(ctx, true); }
