/* Who is running, in our pid namespace's numbers, and whether that is the target. */
#pragma once

#include "pipeline.bpf.h"

/* One bit for each pid or tid of the target, where the scope needs that. */
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(map_flags, BPF_F_MMAPABLE);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
} members SEC(".maps");

/* Holds at_member_news, from which userspace keeps the target's CPU time. */
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, AT_MEMBER_NEWS_BYTES);
} member_news SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} target_cgroup SEC(".maps");

/* The numbers in our pid namespace of the members that have exited, by their tasks' addresses. */
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 8192);
  __type(key, __u64);
  __type(value, __u32);
} exited_members SEC(".maps");

/* The weights of the faults that the filter has dropped, by member. Without them, its kept samples
 * would seem to owe for the dropped ones too. */
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 8192);
  __type(key, __u32);
  __type(value, __u64);
} filtered_faults SEC(".maps");

enum { MAX_NAMESPACE_DEPTH = 32 };

/* 0 for a task that our namespace cannot see. */
__noinline int number_in_our_namespace(__u64 task_address) {
  const struct pid* pid = BPF_CORE_READ((struct task_struct*)task_address, thread_pid);
  const __u32 deepest = BPF_CORE_READ(pid, level);
  const char* numbers = (const char*)pid + bpf_core_field_offset(struct pid, numbers);
  for (__u32 level = 0; level <= MAX_NAMESPACE_DEPTH && level <= deepest; level++) {
    const struct upid* upid = (const void*)(numbers + level * bpf_core_type_size(struct upid));
    if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace) return BPF_CORE_READ(upid, nr);
  }
  return 0;
}

/* A task's tid. */
AT_INLINE __u32 number_of(__u64 task) {
  if (settings.pid_namespace) return number_in_our_namespace(task);
  return BPF_CORE_READ((const struct task_struct*)task, pid);
}

/* The pid in the upper half and the tid in the lower. */
AT_INLINE __u64 current_ids(void) {
  if (!settings.pid_namespace) {
    /* Unlike the helper for the ids, newer kernels inline this one. */
    const struct task_struct* current = bpf_get_current_task_btf();
    return (__u64)current->tgid << 32 | (__u32)current->pid;
  }
  const struct task_struct* task = (const struct task_struct*)bpf_get_current_task();
  return (__u64)number_of((__u64)BPF_CORE_READ(task, group_leader)) << 32 | number_of((__u64)task);
}

AT_INLINE __u32 member_id(__u64 ids) { return settings.targets_threads ? (__u32)ids : ids >> 32; }

/* Whether a task can be a member by itself. The hooks below ask this first, since a server may
 * start a thread for each request. */
AT_INLINE bool can_be_member(__u64 task_address) {
  const struct task_struct* task = (const struct task_struct*)task_address;
  return settings.targets_threads || BPF_CORE_READ(task, group_leader) == task;
}

AT_INLINE bool is_member(__u32 id) {
  const __u32 index = id / 64;
  const __u64* word = bpf_map_lookup_elem(&members, &index);
  return word && ((*word >> (id % 64)) & 1);
}

/* Until its exec, the command is a copy of addrtop. The kernel counts an exec just after it has
 * announced the new name. */
AT_INLINE bool is_before_exec(__u32 tid) {
  if (!settings.command_pid || tid != settings.command_pid) return false;
  const struct task_struct* task = (const struct task_struct*)bpf_get_current_task();
  return BPF_CORE_READ(task, self_exec_id) == BPF_CORE_READ(task, parent_exec_id);
}

AT_INLINE bool in_target(void) {
  if (!*(volatile __u32*)&control.armed) return false;
  if (control.scope == AT_SCOPE_ANY) return true;
  if (control.scope == AT_SCOPE_USER) {
    return (__u32)bpf_get_current_uid_gid() == settings.scope_uid;
  }
  if (control.scope == AT_SCOPE_CGROUP)
    return bpf_current_task_under_cgroup(&target_cgroup, 0) == 1;
  const __u64 ids = current_ids();
  return is_member(member_id(ids)) && !is_before_exec((__u32)ids);
}

AT_INLINE void tell_joining(__u32 id) {
  struct at_member_news news = {.id = id, .step = AT_MEMBER_JOINED};
  bpf_ringbuf_output(&member_news, &news, AT_JOINING_BYTES, BPF_RB_NO_WAKEUP);
}

/* Runs at task_newtask, in the parent, before the new task does. Writing the bit either way also
 * settles a reused pid. */
SEC("tailored_hook")
int follow_fork(struct bpf_raw_tracepoint_args* ctx) {
  enum { CHILD, CLONE_FLAGS, CLONE_THREAD = 0x10000 };
  if (!settings.targets_threads && (ctx->args[CLONE_FLAGS] & CLONE_THREAD)) return 0;
  const __u32 child = number_of(ctx->args[CHILD]);
  const __u32 index = child / 64;
  __u64* word = bpf_map_lookup_elem(&members, &index);
  if (!word || child == 0) return 0;
  const __u64 bit = 1ULL << (child % 64);
  if (is_member(member_id(current_ids()))) {
    __sync_fetch_and_or(word, bit);
    tell_joining(child);
  } else if (*word & bit) {
    __sync_fetch_and_and(word, ~bit);
  }
  return 0;
}

AT_INLINE void remember_exit(__u64 task) {
  if (!can_be_member(task)) return;
  const __u32 id = number_of(task);
  if (id == 0) return;
  const bool joins = settings.joins_at_exit && in_target();
  /* One that has left the target may still have a sum to be removed. */
  if (!joins && !is_member(id) &&
      !(settings.keeps_ledgers && bpf_map_lookup_elem(&filtered_faults, &id)))
    return;
  if (bpf_map_update_elem(&exited_members, &task, &id, BPF_ANY) == 0 && joins) tell_joining(id);
}

AT_INLINE __u64 faults_of_task(const struct task_struct* task) {
  return BPF_CORE_READ(task, min_flt) + BPF_CORE_READ(task, maj_flt);
}

AT_INLINE __u64 faults_of_reaped_threads(const struct signal_struct* process) {
  return BPF_CORE_READ(process, min_flt) + BPF_CORE_READ(process, maj_flt);
}

/* Odd while a thread is being reaped. It is the first word of the lock. */
AT_INLINE __u32 reaping_sequence(const struct signal_struct* process) {
  __u32 sequence = 0;
  bpf_core_read(&sequence, sizeof sequence, &process->stats_lock);
  return sequence;
}

struct thread_walk {
  const struct signal_struct* process;
  const struct list_head* node;
  __u64 faults;
};

static long add_next_thread(__u32 index __attribute__((unused)), struct thread_walk* walk) {
  const struct list_head* last = walk->node;
  const struct list_head* node = BPF_CORE_READ(last, next);
  const struct signal_struct* process = walk->process;
  if (node == &process->thread_head) return 1;
  walk->node = node;
  walk->faults +=
      faults_of_task((const void*)node - bpf_core_field_offset(struct task_struct, thread_node));
  return 0;
}

/* Returns 1, which ends the tries, if no thread was reaped meanwhile. */
static long try_to_sum_threads(__u32 index __attribute__((unused)), struct thread_walk* result) {
  enum { MOST_UNREAPED_THREADS = 64 };
  const struct signal_struct* process = result->process;
  const __u32 before = reaping_sequence(process);
  struct thread_walk walk = {process, &process->thread_head, faults_of_reaped_threads(process)};
  bpf_loop(MOST_UNREAPED_THREADS, add_next_thread, &walk, 0);
  result->faults = walk.faults;
  if (before % 2 != 0 || reaping_sequence(process) != before) return 0;
  return 1;
}

/* The other threads are reaped at about this moment, and each must count exactly once. Linux 6.1
 * refuses the shape that clang gives to plain loops here. */
AT_INLINE __u64 faults_of_exiting_process(const struct signal_struct* process) {
  enum { MOST_TRIES = 32 };
  struct thread_walk result = {.process = process};
  bpf_loop(MOST_TRIES, try_to_sum_threads, &result, 0);
  return result.faults;
}

AT_INLINE void tell_whole_life(const struct task_struct* member, struct at_member_news* news) {
  news->birth = BPF_CORE_READ(member, start_time);
  bpf_core_read_str(news->comm, sizeof news->comm, &member->comm);
  bpf_ringbuf_output(&member_news, news, sizeof *news, BPF_RB_NO_WAKEUP);
}

/* Among threads that are targets, only a process's first can become a zombie. If another thread
 * runs exec, that one lives on under the first's number. */
AT_INLINE bool may_become_zombie(const struct task_struct* task) {
  if (!settings.targets_threads) return BPF_CORE_READ(task, signal, live.counter) == 0;
  return BPF_CORE_READ(task, group_leader) == task && !BPF_CORE_READ(task, signal, group_exec_task);
}

/* The last count never comes for a zombie, and some kernels skip it for a few other processes. */
AT_INLINE void tell_count_at_exit(const struct task_struct* task) {
  if (!may_become_zombie(task)) return;
  const struct task_struct* member = BPF_CORE_READ(task, group_leader);
  struct at_member_news news = {.id = number_of((__u64)member), .step = AT_MEMBER_EXITING};
  if (news.id == 0 || !(settings.joins_at_exit ? in_target() : is_member(news.id))) return;
  const __u64* filtered =
      settings.keeps_ledgers ? bpf_map_lookup_elem(&filtered_faults, &news.id) : 0;
  if (filtered) news.filtered_faults = *filtered;
  news.faults = settings.targets_threads ? faults_of_task(task)
                                         : faults_of_exiting_process(BPF_CORE_READ(task, signal));
  tell_whole_life(member, &news);
}

/* Runs at sched_process_exit, in the task that exits. */
SEC("tailored_hook")
int follow_exit(struct bpf_raw_tracepoint_args* ctx) {
  if (at_must_remember_exits(&settings)) remember_exit(ctx->args[0]);
  if (control.counts_at_exit) tell_count_at_exit((const struct task_struct*)ctx->args[0]);
  return 0;
}

/* The id of a task that has ended, if it was a member; else 0. */
AT_INLINE __u32 take_ended_member(__u64 task) {
  if (!at_must_remember_exits(&settings)) {
    const __u32 id = can_be_member(task) ? number_of(task) : 0;
    return id != 0 && is_member(id) ? id : 0;
  }
  const __u32* exited = bpf_map_lookup_elem(&exited_members, &task);
  if (!exited) return 0;
  const __u32 id = *exited;
  bpf_map_delete_elem(&exited_members, &task);
  /* A thread that runs exec takes the place of its process's first, which has exited. */
  return can_be_member(task) ? id : 0;
}

AT_INLINE __u64 take_filtered_faults(__u32 id) {
  const __u64* sum = bpf_map_lookup_elem(&filtered_faults, &id);
  if (!sum) return 0;
  const __u64 weight = *sum;
  bpf_map_delete_elem(&filtered_faults, &id);
  return weight;
}

/* Runs at sched_process_free, once a task is gone and its CPU time and faults are final. */
SEC("tailored_hook")
int follow_end(struct bpf_raw_tracepoint_args* ctx) {
  const struct task_struct* task = (const struct task_struct*)ctx->args[0];
  const __u32 id = take_ended_member(ctx->args[0]);
  if (id == 0) return 0;
  struct at_member_news news = {.id = id, .step = AT_MEMBER_LEFT};
  if (settings.keeps_ledgers) news.filtered_faults = take_filtered_faults(id);
  if (settings.targets_threads) {
    news.cpu_ns = BPF_CORE_READ(task, se.sum_exec_runtime);
    news.faults = faults_of_task(task);
  } else {
    const struct signal_struct* process = BPF_CORE_READ(task, signal);
    news.cpu_ns = BPF_CORE_READ(process, sum_sched_runtime);
    news.faults = faults_of_reaped_threads(process);
  }
  tell_whole_life(task, &news);
  return 0;
}
