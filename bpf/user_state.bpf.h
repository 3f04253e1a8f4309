/* Reads the registers and the stack that the unwinder starts from. */
#pragma once

#include "kernel_types.bpf.h"
#include "sample.h"

enum { GENERAL_REGISTER_COUNT = __builtin_popcountll(AT_GENERAL_REGISTERS) };

/* Places in the kernel's frame of registers. */
#if defined(__TARGET_ARCH_x86)
enum { FRAME_SP = 19 };
#else
enum { FRAME_SP = 31 };
#endif

struct mm_struct___stack {
  unsigned long start_stack;
} __attribute__((preserve_access_index));

struct task_struct___stack {
  struct mm_struct___stack* mm;
} __attribute__((preserve_access_index));

/* From the kernel's frame into the order of perf's numbers. */
AT_INLINE void order_registers(__u64* into, const __u64* frame) {
#if defined(__TARGET_ARCH_x86)
  const __u8 places[GENERAL_REGISTER_COUNT] = {10, 5, 11, 12, 13, 14, 4, 19, 16,
                                               18, 9, 8,  7,  6,  3,  2, 1,  0};
#pragma unroll
  for (int i = 0; i < GENERAL_REGISTER_COUNT; i++) into[i] = frame[places[i]];
#else
#pragma unroll
  for (int i = 0; i < GENERAL_REGISTER_COUNT; i++) into[i] = frame[i];
#endif
}

/* Where the main thread's frames end and its arguments begin; 0 for a task without user memory. */
AT_INLINE __u64 main_stack_end(void) {
  const struct task_struct___stack* task = (const void*)bpf_get_current_task();
  return BPF_CORE_READ(task, mm, start_stack);
}

enum { STACK_PIECE_WORDS = 32, STACK_PIECE_BYTES = STACK_PIECE_WORDS * 8 };

/* Copies the stack from `sp` up into `words`, from index `at` and at most to `limit`, a constant.
 * Returns the index after the copy. A read that crosses the end of the mapping fails as a whole, so
 * it goes in pieces that never span two pages. */
AT_INLINE __u64 copy_stack(__u64* words, __u64 at, __u64 limit, __u64 sp, __u64 end) {
  if (sp % 8 != 0) return at;
  for (__u32 piece = 0; piece < limit / STACK_PIECE_WORDS; piece++) {
    __u64 bytes = ~sp % STACK_PIECE_BYTES + 1;
    /* Keeps clang from checking one copy of a value and using another. */
    asm volatile("" : "+r"(at), "+r"(bytes));
    if (at > limit - STACK_PIECE_WORDS) break;
    if (bpf_probe_read_user(&words[at], bytes, (const void*)sp) != 0) break;
    at += bytes / 8;
    sp += bytes;
    if (sp - end - 1 < STACK_PIECE_BYTES) break;
  }
  return at;
}
