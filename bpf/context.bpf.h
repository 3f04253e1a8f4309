/* Reads what the kernel knows of a sample, beyond the program's public context. */
#pragma once

#include "control.h"
#include "ibs.h"
#include "kernel_types.bpf.h"

const volatile bool can_cast_context = false;
/* The kernel zeroes the fields that an event asks for and its driver has not filled. */
const volatile bool prepares_samples = false;
static void* (*const bpf_cast_to_kern_ctx)(void* ctx) = (void*)AT_CAST_CONTEXT_CALL;

/* Plain loads where the kernel allows them; on Linux 6.1, probe reads. */
#define READ_KERNEL_CONTEXT(ctx, pointer, member)                                       \
  (can_cast_context                                                                     \
       ? ((struct bpf_perf_event_data_kern*)bpf_cast_to_kern_ctx(ctx))->pointer->member \
       : BPF_CORE_READ((struct bpf_perf_event_data_kern*)(ctx), pointer, member))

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
