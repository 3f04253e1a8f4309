// SPDX-License-Identifier: GPL-2.0
// Intel PT as samples use it: a buffer that is overwritten for ever, from which the kernel has the
// driver copy the last bytes. What is written comes from EMULATED_TRACE operations.
#include <linux/slab.h>

#include "emulated_pmu.h"

static bool has_pt;
module_param(has_pt, bool, 0444);
MODULE_PARM_DESC(has_pt, "add the PMU intel_pt");

enum { CONFIG_BITS = BIT(0) | BIT(10) | BIT(11) | BIT(13) };

struct trace_buffer {
  void** pages;
  unsigned long size;
  unsigned long head;  // within the size
};

static DEFINE_PER_CPU(struct perf_output_handle, handles);
static typeof(&perf_output_copy_aux) kernel_copy_aux;

// The real driver refuses to sample from a buffer that a reader empties, with a warning in the log.
static void* pt_setup_aux(struct perf_event* event, void** pages, int page_count, bool overwrite) {
  struct trace_buffer* buffer = overwrite ? kzalloc(sizeof(*buffer), GFP_KERNEL) : NULL;
  if (buffer) *buffer = (struct trace_buffer){pages, page_count * PAGE_SIZE};
  return buffer;
}

static void pt_free_aux(void* buffer) { kfree(buffer); }

static int pt_init(struct perf_event* event) {
  if (event->attr.type != event->pmu->type) return -ENOENT;
  return event->attr.config & ~(u64)CONFIG_BITS ? -EINVAL : 0;
}

static bool pt_start(struct perf_event* event) {
  return perf_aux_output_begin(this_cpu_ptr(&handles), event) != NULL;
}

static void pt_stop(struct perf_event* event) { perf_aux_output_end(this_cpu_ptr(&handles), 0); }

static void pt_execute(struct perf_event* event, struct execution* run) {
  struct trace_buffer* buffer = perf_get_aux(this_cpu_ptr(&handles));
  for (unsigned int i = 0; i < run->op.trace_size; i++) {
    char* page = buffer->pages[buffer->head / PAGE_SIZE];
    page[buffer->head % PAGE_SIZE] = run->op.trace[i];
    buffer->head = (buffer->head + 1) % buffer->size;
  }
}

static long pt_snapshot_aux(struct perf_event* event, struct perf_output_handle* sample,
                            unsigned long size) {
  struct perf_output_handle* handle = this_cpu_ptr(&handles);
  const struct trace_buffer* buffer = perf_get_aux(handle);
  return buffer ? kernel_copy_aux(handle, sample, buffer->size + buffer->head - size, buffer->head)
                : 0;
}

static const struct sysfs_file files[] = {
    {"format/pt", "config:0"},
    {"format/tsc", "config:10"},
    {"format/noretcomp", "config:11"},
    {"format/branch", "config:13"},
    {},
};

static const struct pmu_spec spec = {
    .name = "intel_pt",
    .files = {files},
    .counters = 1,
    .task_context = perf_sw_context,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .init = pt_init,
    .execute = pt_execute,
    .start = pt_start,
    .stop = pt_stop,
    .setup_aux = pt_setup_aux,
    .free_aux = pt_free_aux,
    .snapshot_aux = pt_snapshot_aux,
};

int pt_load(void) {
  if (!has_pt) return 0;
  kernel_copy_aux = find_kernel_symbol("perf_output_copy_aux");
  return kernel_copy_aux ? pmus_add(&spec) : -ENXIO;
}
