/* Reads what the kernel knows of a sample, beyond the program's public context. */
#pragma once

#include "control.h"
#include "ibs.h"
#include "kernel_types.bpf.h"

/* The kernel's ids of bpf_perf_event_data_kern and task_struct; 0 where it has no casts. */
const volatile __u32 context_type = 0;
const volatile __u32 task_type = 0;
/* The kernel zeroes the fields that an event asks for and its driver has not filled. */
const volatile bool prepares_samples = false;
/* For each pointer that is read from a trusted object, the verifier searches all of the kernel's
 * types, which takes milliseconds. It does not trust the result of this cast. The loader links the
 * cast only in entry programs, so it must be inlined there. */
static void* (*const cast_for_reading)(void* object, __u32 type) = (void*)AT_CAST_CALL;

/* Plain loads where the kernel allows them; on Linux 6.1, probe reads. */
#define READ_KERNEL_CONTEXT(ctx, pointer, member)                                                 \
  (context_type != 0                                                                              \
       ? ((struct bpf_perf_event_data_kern*)cast_for_reading(ctx, context_type))->pointer->member \
       : BPF_CORE_READ((struct bpf_perf_event_data_kern*)(ctx), pointer, member))

/* Use it to follow a task's pointers. Helpers do not take the result. */
AT_INLINE const struct task_struct* task_to_read(struct task_struct* task) {
  return task_type != 0 ? cast_for_reading(task, task_type) : task;
}

/* A field that the driver did not flag holds stack garbage on Linux 6.1; 0 stands for unknown. */
#define READ_SAMPLE_FIELD(ctx, flag, member)               \
  ((READ_KERNEL_CONTEXT(ctx, data, sample_flags) & (flag)) \
       ? READ_KERNEL_CONTEXT(ctx, data, member)            \
       : 0)

AT_INLINE __u64 read_addr(struct bpf_perf_event_data* ctx) {
  return (READ_KERNEL_CONTEXT(ctx, data, sample_flags) & PERF_SAMPLE_ADDR) ? ctx->addr : 0;
}

AT_INLINE __u64 read_page_size(struct bpf_perf_event_data* ctx) {
  return READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_DATA_PAGE_SIZE, data_page_size);
}

/* Drivers write only the parts that they know: mask the result. */
AT_INLINE __u64 read_weight(struct bpf_perf_event_data* ctx) {
  return READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_WEIGHT_TYPE, weight.full);
}

/* Returns whether the sample has that many bytes of registers. */
AT_INLINE bool read_ibs_raw(struct bpf_perf_event_data* ctx, struct at_ibs_raw* into, __u32 size) {
  const struct perf_raw_record* raw = READ_SAMPLE_FIELD(ctx, PERF_SAMPLE_RAW, raw);
  if (!raw || BPF_CORE_READ(raw, frag.size) < size) return false;
  return bpf_probe_read_kernel(into, size, BPF_CORE_READ(raw, frag.data)) == 0;
}
