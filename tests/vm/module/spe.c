// SPDX-License-Identifier: GPL-2.0
// Arm's Statistical Profiling Extension as on a Neoverse N1: packets in the AUX buffer, and never
// an overflow. On x86-64 the TSC stands in for the generic timer, so the control page converts
// timestamps.
#include <linux/cpu.h>
#include <linux/slab.h>
#include <linux/timex.h>
#include <linux/vmalloc.h>

#include "emulated_pmu.h"

static bool spe_context = true;
module_param(spe_context, bool, 0444);
MODULE_PARM_DESC(spe_context, "write context packets, as with CONFIG_PID_IN_CONTEXTIDR");

#define TS_ENABLE BIT_ULL(0)
#define PA_ENABLE BIT_ULL(1)
#define PCT_ENABLE BIT_ULL(2)
#define BRANCH_FILTER BIT_ULL(32)
#define LOAD_FILTER BIT_ULL(33)
#define STORE_FILTER BIT_ULL(34)
#define FILTERABLE_EVENTS \
  (BIT(1) | BIT(3) | BIT(5) | BIT(7) | GENMASK(15, 12) | GENMASK(31, 24) | GENMASK_ULL(63, 48))
#define ADDRESS_BITS GENMASK_ULL(55, 0)
#define EXCEPTION_LEVEL_1 BIT_ULL(61)
#define NON_SECURE BIT_ULL(63)

enum { COUNTER_MAX = 0xfff, CHUNK_ALIGNMENT = 64, MAX_RECORD_SIZE = 72 };

enum header {
  END = 0x01,
  SOURCE_1 = 0x43,
  OP_OTHER = 0x48,
  OP_MEMORY = 0x49,
  OP_BRANCH = 0x4a,
  EVENTS_2 = 0x52,
  SOURCE_2 = 0x53,
  EVENTS_4 = 0x62,
  CONTEXT_EL1 = 0x64,
  TIMESTAMP = 0x71,
  EVENTS_8 = 0x72,
  TOTAL_LATENCY = 0x98,
  ISSUE_LATENCY = 0x99,
  TRANSLATION_LATENCY = 0x9a,
  PC = 0xb0,
  BRANCH_TARGET = 0xb1,
  DATA_VIRTUAL = 0xb2,
  DATA_PHYSICAL = 0xb3,
  INVALID = 0xff,
};

// Kept in hw.config.
enum { WRITES_CONTEXT = 1 };

struct aux_buffer {
  u8* bytes;
  size_t size;
  bool overwrite;
};

// The part of the AUX buffer that a CPU is filling. It is open while handle.event is set.
struct chunk {
  struct perf_output_handle handle;
  struct aux_buffer* buffer;
  u8* start;
  size_t used;
  size_t room;
};

static DEFINE_PER_CPU(struct chunk, chunks);
static DEFINE_PER_CPU(struct kobject*, register_folders);

static void* spe_setup_aux(struct perf_event* event, void** pages, int page_count, bool overwrite) {
  if (page_count < 2) return NULL;
  struct aux_buffer* buffer = kzalloc(sizeof(*buffer), GFP_KERNEL);
  struct page** list = kcalloc(page_count, sizeof(*list), GFP_KERNEL);
  if (buffer && list) {
    for (int i = 0; i < page_count; i++) list[i] = virt_to_page(pages[i]);
    buffer->bytes = vmap(list, page_count, VM_MAP, PAGE_KERNEL);
    buffer->size = page_count * PAGE_SIZE;
    buffer->overwrite = overwrite;
  }
  kfree(list);
  if (buffer && buffer->bytes) return buffer;
  kfree(buffer);
  return NULL;
}

static void spe_free_aux(void* data) {
  struct aux_buffer* buffer = data;
  vunmap(buffer->bytes);
  kfree(buffer);
}

static void close_chunk(struct chunk* chunk) {
  if (!chunk->handle.event) return;
  if (chunk->buffer->overwrite) chunk->handle.head += chunk->used;
  perf_aux_output_end(&chunk->handle, chunk->used);
}

static bool open_chunk(struct chunk* chunk, struct perf_event* event) {
  struct perf_output_handle* handle = &chunk->handle;
  struct aux_buffer* buffer = perf_aux_output_begin(handle, event);
  if (!buffer) return false;
  chunk->buffer = buffer;
  chunk->used = 0;

  // Pad to an aligned start, or to the end of the buffer if a record might not fit before it.
  const size_t offset = handle->head % buffer->size;
  size_t start = ALIGN(offset, CHUNK_ALIGNMENT);
  if (buffer->size - start < MAX_RECORD_SIZE) start = buffer->size;
  const size_t padding = start - offset;
  if (!buffer->overwrite && handle->size < padding + MAX_RECORD_SIZE) {
    // The driver pads away the last free bytes. Until some are released, the kernel then refuses
    // every start without a notice.
    for (size_t i = 0; i < handle->size; i++) buffer->bytes[(offset + i) % buffer->size] = 0;
    perf_aux_output_skip(handle, handle->size);
    perf_aux_output_flag(handle, PERF_AUX_FLAG_TRUNCATED);
    close_chunk(chunk);
    return false;
  }
  memset(buffer->bytes + offset, 0, padding);
  start %= buffer->size;
  chunk->start = buffer->bytes + start;
  chunk->room = buffer->size - start;
  if (buffer->overwrite) {
    handle->head += padding;
  } else {
    perf_aux_output_skip(handle, padding);
    chunk->room = min_t(size_t, chunk->room, handle->size);
  }
  return true;
}

static bool chunk_is_due(const struct chunk* chunk) {
  if (chunk->room - chunk->used < MAX_RECORD_SIZE) return true;
  return !chunk->buffer->overwrite && chunk->handle.head + chunk->used >= chunk->handle.wakeup;
}

static u8* put_packet(u8* out, enum header header, u64 payload) {
  const size_t size = 1 << ((header >> 4) & 3);
  const __le64 bytes = cpu_to_le64(payload);
  *out = header;
  memcpy(out + 1, &bytes, size);
  return out + 1 + size;
}

static u32 saturated(u32 cycles) { return min_t(u32, cycles, COUNTER_MAX); }

static u64 code_address(u64 address) {
  return (address & ADDRESS_BITS) | NON_SECURE | ((s64)address < 0 ? EXCEPTION_LEVEL_1 : 0);
}

static u8* put_memory_packets(u8* out, u64 config, const struct emulated_op* op) {
  out = put_packet(out, DATA_VIRTUAL, op->addr);
  out = put_packet(out, TRANSLATION_LATENCY, saturated(op->translation_latency));
  if (config & PA_ENABLE && op->phys_addr) {
    out = put_packet(out, DATA_PHYSICAL, (op->phys_addr & ADDRESS_BITS) | NON_SECURE);
  }
  if (op->kind != EMULATED_LOAD) return out;
  return put_packet(out, op->spe_source > U8_MAX ? SOURCE_2 : SOURCE_1, op->spe_source);
}

static u8* put_record(u8* out, const struct perf_event* event, const struct emulated_op* op) {
  static const enum header classes[] = {[EMULATED_LOAD] = OP_MEMORY,
                                        [EMULATED_STORE] = OP_MEMORY,
                                        [EMULATED_OTHER] = OP_OTHER,
                                        [EMULATED_BRANCH] = OP_BRANCH};
  const u64 events = op->spe_events;

  out = put_packet(out, PC, code_address(op->ip));
  if (op->flags & EMULATED_PARTIAL) return out - 4;
  if (op->flags & EMULATED_DAMAGED) *out++ = INVALID;
  if (event->hw.config & WRITES_CONTEXT) out = put_packet(out, CONTEXT_EL1, task_pid_nr(current));
  out = put_packet(out, classes[op->kind], op->spe_subclass | (op->kind == EMULATED_STORE));
  out = put_packet(out, events >> 32 ? EVENTS_8 : events >> 16 ? EVENTS_4 : EVENTS_2, events);
  out = put_packet(out, ISSUE_LATENCY, saturated(op->instruction_latency));
  out = put_packet(out, TOTAL_LATENCY, saturated(op->latency));
  if (classes[op->kind] == OP_MEMORY) out = put_memory_packets(out, event->attr.config, op);
  if (op->kind == EMULATED_BRANCH) out = put_packet(out, BRANCH_TARGET, code_address(op->addr));
  if (event->attr.config & TS_ENABLE) return put_packet(out, TIMESTAMP, get_cycles());
  *out = END;
  return out + 1;
}

static bool passes_filters(const struct perf_event_attr* attr, const struct emulated_op* op) {
  static const u64 filter_for[] = {[EMULATED_LOAD] = LOAD_FILTER,
                                   [EMULATED_STORE] = STORE_FILTER,
                                   [EMULATED_BRANCH] = BRANCH_FILTER};
  const u64 kinds = attr->config & (LOAD_FILTER | STORE_FILTER | BRANCH_FILTER);
  if (kinds && !(kinds & filter_for[op->kind])) return false;
  if (attr->config1 & ~op->spe_events) return false;
  return saturated(op->latency) >= (attr->config2 & COUNTER_MAX);
}

static void spe_execute(struct perf_event* event, struct execution* run) {
  struct chunk* chunk = this_cpu_ptr(&chunks);
  const struct emulated_op* op = &run->op;
  if (!passes_filters(&event->attr, op)) {
    tally(TALLY_FILTERED);
    return;
  }
  chunk->used = put_record(chunk->start + chunk->used, event, op) - chunk->start;
  tally(TALLY_AUX_RECORDS);

  if (op->flags & EMULATED_COLLISION) perf_aux_output_flag(&chunk->handle, PERF_AUX_FLAG_COLLISION);
  if (op->flags & EMULATED_PARTIAL) {
    perf_aux_output_flag(&chunk->handle, PERF_AUX_FLAG_PARTIAL | PERF_AUX_FLAG_TRUNCATED);
    event_halt(event);
  } else if (chunk_is_due(chunk)) {
    close_chunk(chunk);
    if (!open_chunk(chunk, event)) event_halt(event);
  }
}

static bool spe_start(struct perf_event* event) { return open_chunk(this_cpu_ptr(&chunks), event); }

static void spe_stop(struct perf_event* event) { close_chunk(this_cpu_ptr(&chunks)); }

static int spe_init(struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  if (attr->type != event->pmu->type) return -ENOENT;
  if (attr->config1 & ~FILTERABLE_EVENTS || attr->exclude_idle) return -EOPNOTSUPP;
#if !OLD_PERF
  if (attr->config3) return -EOPNOTSUPP;
#endif
  if (attr->freq) return -EINVAL;

  // The tests keep kernel.perf_event_paranoid at 2.
  const bool privileged = perfmon_capable();
  if (attr->config & (PA_ENABLE | PCT_ENABLE) && !privileged) return -EACCES;
  event->hw.config = spe_context && privileged ? WRITES_CONTEXT : 0;
  return 0;
}

static char cpu_list[32];

static const struct sysfs_file files[] = {
    {"cpumask", cpu_list},
    {"format/ts_enable", "config:0"},
    {"format/pa_enable", "config:1"},
    {"format/pct_enable", "config:2"},
    {"format/jitter", "config:16"},
    {"format/branch_filter", "config:32"},
    {"format/load_filter", "config:33"},
    {"format/store_filter", "config:34"},
    {"format/event_filter", "config1:0-63"},
    {"format/min_latency", "config2:0-11"},
    {"caps/arch_inst", "0"},
    {"caps/ernd", "0"},
    {"caps/count_size", "12"},
    {"caps/min_interval", "1024"},
    {},
};

static const struct pmu_spec spec = {
    .name = "arm_spe_0",
    .files = {files},
    .counters = 1,
    .task_context = perf_sw_context,
    .capabilities = PERF_PMU_CAP_EXCLUSIVE | PERF_PMU_CAP_ITRACE,
    .init = spe_init,
    .execute = spe_execute,
    .start = spe_start,
    .stop = spe_stop,
    .setup_aux = spe_setup_aux,
    .free_aux = spe_free_aux,
};

// Data source codes mean nothing without the core's identity, which arm64 publishes per CPU.
static ssize_t midr_el1_show(struct kobject* folder, struct kobj_attribute* file, char* text) {
  return sysfs_emit(text, "0x00000000413fd0c1\n");
}

static struct kobj_attribute midr_file = __ATTR_RO(midr_el1);
static struct attribute* identification_files[] = {&midr_file.attr, NULL};
static const struct attribute_group identification = {.name = "identification",
                                                      .attrs = identification_files};

int spe_load(const char* personality) {
  int cpu;
  if (strcmp(personality, "neoverse")) return -ENOENT;

  for_each_online_cpu(cpu) {
    if (IS_ENABLED(CONFIG_ARM64)) break;  // the guest's own core is an N1
    struct kobject* folder = kobject_create_and_add("regs", &get_cpu_device(cpu)->kobj);
    per_cpu(register_folders, cpu) = folder;
    const int error = folder ? sysfs_create_group(folder, &identification) : -ENOMEM;
    if (error) return error;
  }
  snprintf(cpu_list, sizeof(cpu_list), "%*pbl", cpumask_pr_args(cpu_online_mask));
  return pmus_add(&spec);
}

void spe_unload(void) {
  int cpu;
  for_each_possible_cpu(cpu) { kobject_put(per_cpu(register_folders, cpu)); }
}
