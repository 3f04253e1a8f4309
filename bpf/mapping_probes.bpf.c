/* Announces munmap, mremap and shmdt in the sideband's rings. A hook on system calls would slow
 * every call on the host, so these are where the kernel changes an address space. */
#include "mapping_probes.h"
#include "own_ids.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Since Linux 6.12 some removals from the tree of mappings are not traced. The lock's hook sees
 * all, and is cheap where page faults do without that lock. */
AT_SETTING bool hooks_lock = false;
/* The sideband is on the target's tasks, so a task without any perf event is a bystander. */
AT_SETTING bool is_on_tasks = false;

/* Userspace mutes bystanders, since a compiler alone can fill a ring with one burst of munmap. */
__u64 muted[AT_MUTED_SLOTS];
/* A process from before this time is a bystander until it is adopted. */
AT_SETTING __u64 load_time = 0;
__u8 adopted[AT_ADOPTED_SLOTS];

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} outputs SEC(".maps");

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct maple_tree {
  unsigned int ma_flags;
};

struct ma_state {
  struct maple_tree* tree;
};

struct mm_struct___tree {
  struct maple_tree mm_mt;
  unsigned long brk;
};

struct inode {
  unsigned long i_ino;
};

struct file {
  struct inode* f_inode;
};

struct vm_area_struct___place {
  unsigned long vm_pgoff;
  int vm_lock_seq; /* only for the loader, which looks whether the kernel has it */
};

struct task_struct___life {
  __u64 start_time;
};

struct task_struct___events {
  void* perf_event_ctxp;
};

/* Before Linux 6.2, software events have the second of two contexts. */
struct task_struct___two_contexts {
  void* perf_event_ctxp[2];
};

#pragma clang attribute pop

enum call_kind { OTHER_CALL, MUNMAP, MREMAP, SHMDT, BRK };
enum { MREMAP_FIXED = 2, MREMAP_DONTUNMAP = 4, SMALLEST_PAGE = 4096, PROTECTION_BITS = 7 };

struct call {
  __u64 address;
  __u64 length;
  __u64 new_length;
  __u64 flags;
  __u64 new_address;
};

AT_INLINE __u32 kind_of_32_bit_call(int number) {
  return number == 91 ? MUNMAP : number == 163 ? MREMAP : OTHER_CALL;
}

AT_INLINE __u32 kind_of_call(int number) {
#if defined(__TARGET_ARCH_x86)
  enum { NR_MUNMAP = 11, NR_MREMAP = 25, NR_SHMDT = 67, NR_BRK = 12 };
#else
  enum { NR_MUNMAP = 215, NR_MREMAP = 216, NR_SHMDT = 197, NR_BRK = 214 };
#endif
  if (number == NR_MUNMAP) return MUNMAP;
  if (number == NR_MREMAP) return MREMAP;
  return number == NR_SHMDT ? SHMDT : number == NR_BRK ? BRK : OTHER_CALL;
}

/* The system call that the task is in. Outside one, its number is -1. */
AT_INLINE __u32 read_call(struct task_struct* task, struct call* call) {
  const void* registers = (const void*)bpf_task_pt_regs(task);
  __u64 frame[AT_REGISTER_WORDS];
#if defined(__TARGET_ARCH_x86)
  enum { NUMBER = 15, CS = 17, COMPAT_CS = 0x23 };
  const int number = (int)((const volatile __u64*)registers)[NUMBER];
#else
  enum { NUMBER = 35, PSTATE = 33, AARCH32 = 0x10 };
  const int number = ((const volatile int*)registers)[2 * NUMBER];
#endif
  if (kind_of_call(number) == OTHER_CALL && kind_of_32_bit_call(number) == OTHER_CALL)
    return OTHER_CALL;
  if (bpf_probe_read_kernel(frame, sizeof frame, registers) != 0) return OTHER_CALL;
#if defined(__TARGET_ARCH_x86)
  const bool is_32_bit = (__u16)frame[CS] == COMPAT_CS;
  if (is_32_bit) {
    *call = (struct call){(__u32)frame[5], (__u32)frame[11], (__u32)frame[12], (__u32)frame[13],
                          (__u32)frame[14]};
    return kind_of_32_bit_call(number);
  }
  *call = (struct call){frame[14], frame[13], frame[12], frame[7], frame[9]};
#else
  *call = (struct call){frame[0], frame[1], frame[2], frame[3], frame[4]};
  if (frame[PSTATE] & AARCH32) return kind_of_32_bit_call(number);
#endif
  return kind_of_call(number);
}

AT_INLINE bool has_perf_events(void) {
  const struct task_struct___events* task = (const void*)bpf_get_current_task();
  if (bpf_core_field_exists(task->perf_event_ctxp))
    return BPF_CORE_READ(task, perf_event_ctxp) != 0;
  return BPF_CORE_READ((const struct task_struct___two_contexts*)task, perf_event_ctxp[1]) != 0;
}

AT_INLINE void announce(void* ctx, struct at_mapping_change* change, __u32 size) {
  change->mark = AT_CHANGE_MARK;
  const struct task_struct* task = bpf_get_current_task_btf();
  const struct task_struct___life* leader = (const void*)task->group_leader;
  change->identity = leader->start_time + task->self_exec_id;
  __u64 slot = change->identity % AT_MUTED_SLOTS;
  /* The verifier does not know the range of a remainder. */
  asm volatile("" : "+r"(slot));
  if (slot >= AT_MUTED_SLOTS || muted[slot] == change->identity) return;
  const __u32 pid = own_ids() >> 32;
  if (leader->start_time < load_time && pid != 0 && !adopted[pid % AT_ADOPTED_SLOTS]) return;
  if (is_on_tasks && !has_perf_events()) return;
  bpf_perf_event_output(ctx, &outputs, BPF_F_CURRENT_CPU, change, size);
}

AT_INLINE __u64 in_whole_pages(__u64 length) {
  return (length + SMALLEST_PAGE - 1) & -SMALLEST_PAGE;
}

AT_INLINE void announce_removal(void* ctx, __u32 kind, const struct call* call) {
  const __u64 kept = kind == MREMAP ? in_whole_pages(call->new_length) : 0;
  const __u64 length = in_whole_pages(call->length);
  const __u64 user_space = 1ULL << 56;
  if (kind == BRK || call->address % SMALLEST_PAGE != 0 || (kind == MREMAP && kept == 0)) return;
  if (kind != SHMDT && (kept >= length || length >= user_space)) return;
  struct at_mapping_change change = {.kind = kind == SHMDT ? AT_DETACHED : AT_UNMAPPED,
                                     .start = call->address + kept,
                                     .length = kind == SHMDT ? 0 : length - kept};
  announce(ctx, &change, AT_REMOVAL_BYTES);
}

AT_INLINE void describe(const struct vm_area_struct* vma, struct at_mapping_change* change) {
  const __u64 flags = BPF_CORE_READ(vma, vm_flags);
  const struct file* file = BPF_CORE_READ(vma, vm_file);
  change->start = BPF_CORE_READ(vma, vm_start);
  change->length = BPF_CORE_READ(vma, vm_end) - change->start;
  change->protection = flags & PROTECTION_BITS;
  change->is_shared = (flags & AT_VM_MAYSHARE) != 0;
  if (!file) return;
  change->has_file = 1;
  change->inode = BPF_CORE_READ(file, f_inode, i_ino);
  change->page_offset = BPF_CORE_READ((const struct vm_area_struct___place*)vma, vm_pgoff);
}

/* The stores of an mremap include the pieces into which it splits what it is about to remove. */
AT_INLINE void announce_remap(void* ctx, const struct call* call,
                              struct at_mapping_change* change) {
  const __u64 length = in_whole_pages(call->length);
  const __u64 end = change->start + change->length;
  const bool must_move = (call->flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0;
  if (!must_move && call->new_length <= length) return;
  if (change->start >= call->address && end <= call->address + length) return;
  const bool has_grown_in_place =
      !must_move && change->start <= call->address && end >= call->address + call->new_length;
  change->kind = AT_REMAPPED;
  change->source = call->address;
  if (!has_grown_in_place && !(call->flags & MREMAP_DONTUNMAP)) change->vacated_length = length;
  announce(ctx, change, sizeof *change);
}

/* Its arguments are the function's name, its place in the tree, a pivot, and the entry. */
SEC("raw_tp/ma_write")
int on_store(struct bpf_raw_tracepoint_args* ctx) {
  const struct vm_area_struct* vma = (const void*)ctx->args[3];
  if (!vma && hooks_lock) return 0;
  struct task_struct* task = bpf_get_current_task_btf();
  struct call call = {};
  const __u32 kind = read_call(task, &call);
  if (kind == OTHER_CALL || (vma && kind != MREMAP && kind != BRK)) return 0;
  const struct mm_struct___tree* mm = (const void*)BPF_CORE_READ(task, mm);
  const struct ma_state* place = (const void*)ctx->args[1];
  if (BPF_CORE_READ(place, tree) != __builtin_preserve_access_index(&mm->mm_mt)) return 0;
  if (!vma) {
    announce_removal(ctx, kind, &call);
    return 0;
  }
  struct at_mapping_change change = {.kind = AT_HEAP_PIECE};
  describe(vma, &change);
  if (kind == MREMAP) {
    announce_remap(ctx, &call, &change);
  } else if (change.start >= BPF_CORE_READ(mm, brk) && change.start < call.address) {
    announce(ctx, &change, sizeof change);
  }
  return 0;
}

/* Whether it is for writing is the second argument, or the third after a cgroup's path. */
SEC("raw_tp/mmap_lock_acquire_returned")
int on_lock(struct bpf_raw_tracepoint_args* ctx) {
  const volatile __u64* arguments = ctx->args;
  const __u64 second = arguments[1];
  const __u64 third = arguments[2];
  if (second == 0 || third == 0) return 0;
  struct call call = {};
  const __u32 kind = read_call(bpf_get_current_task_btf(), &call);
  if (kind != OTHER_CALL) announce_removal(ctx, kind, &call);
  return 0;
}
