// SPDX-License-Identifier: GPL-2.0
// Intel's core PMU with PEBS, including the batching that goes round an attached BPF program.
#include <asm/perf_regs.h>
#include <linux/sched/clock.h>
#include <linux/slab.h>
#include <linux/tracepoint.h>

#include "emulated_pmu.h"

static unsigned int max_precise = 3;
module_param(max_precise, uint, 0444);
MODULE_PARM_DESC(max_precise, "refuse a higher precise_ip, whatever caps/max_precise says");

static unsigned int pebs_batch = 256;
module_param(pebs_batch, uint, 0444);
MODULE_PARM_DESC(pebs_batch, "records in a full large-PEBS buffer, 1 to 4096");

enum { CODE_CYCLES = 0x003c, CODE_INSTRUCTIONS = 0x00c0, CODE_LOADS_AUX = 0x8203 };

// Kept in hw.config.
enum counted { COUNTS_NOTHING, COUNTS_ALL, COUNTS_LOADS, COUNTS_STORES };

// Kept in hw.config_base.
enum { AUTO_RELOAD = 1 << 0, LARGE = 1 << 1 };

struct core_model {
  u16 loads;
  u16 stores;  // 0 if there is no such event
  enum intel_family family;
  unsigned int max_precise;
  bool since_skylake;  // timestamps, transactions and call-stack branch records
  bool adaptive;       // store and instruction latency; branches inside the record
  bool golden_cove;    // loads need the auxiliary event and cannot be precise_ip=3
};

static const struct core_model westmere = {
    .loads = 0x100b, .family = INTEL_WESTMERE, .max_precise = 2};
static const struct core_model skylake = {.loads = 0x01cd,
                                          .stores = 0x82d0,
                                          .family = INTEL_SKYLAKE,
                                          .max_precise = 3,
                                          .since_skylake = true};
static const struct core_model golden_cove = {.loads = 0x01cd,
                                              .stores = 0x02cd,
                                              .family = INTEL_GOLDEN_COVE,
                                              .max_precise = 3,
                                              .since_skylake = true,
                                              .adaptive = true,
                                              .golden_cove = true};
static const struct core_model gracemont = {.loads = 0x05d0,
                                            .stores = 0x06d0,
                                            .family = INTEL_ATOM,
                                            .max_precise = 3,
                                            .since_skylake = true,
                                            .adaptive = true};

struct record {
  struct perf_event* event;
  u64 time_ns;
  struct execution run;
};

struct pebs_buffer {
  struct record* records;
  unsigned int count;
  unsigned int unbatched_events;  // one running precise event that is not large ends all batching
};

static DEFINE_PER_CPU(struct pebs_buffer, buffers);
static struct tracepoint* switch_tracepoint;

static const struct core_model* model_of(const struct perf_event* event) {
  return spec_of(event)->model;
}

static u16 code_of(const struct perf_event* event) { return event->attr.config; }

static bool follows_aux_event(struct perf_event* event) {
  struct perf_event* leader = event->group_leader;
  struct perf_event* sibling;
  if (leader == event) return false;
  if (code_of(leader) == CODE_LOADS_AUX) return true;
  for_each_sibling_event(sibling, leader) {
    if (code_of(sibling) == CODE_LOADS_AUX) return true;
  }
  return false;
}

// The sample fields that can be rebuilt from a record long after it was written.
static u64 batchable_fields(const struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  const u64 unrecorded_regs = GENMASK_ULL(PERF_REG_X86_GS, PERF_REG_X86_CS);
  u64 fields = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
               PERF_SAMPLE_CPU | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_IDENTIFIER |
               PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR |
               PERF_SAMPLE_PERIOD | PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_WEIGHT_TYPE;
  if (model_of(event)->since_skylake && !attr->use_clockid) fields |= PERF_SAMPLE_TIME;
  if (model_of(event)->adaptive) fields |= PERF_SAMPLE_BRANCH_STACK;
  if (!(attr->sample_regs_intr & unrecorded_regs)) fields |= PERF_SAMPLE_REGS_INTR;
  if (attr->exclude_kernel && !(attr->sample_regs_user & unrecorded_regs)) {
    fields |= PERF_SAMPLE_REGS_USER;
  }
  return fields;
}

static int choose_counted(const struct perf_event* event) {
  const struct core_model* model = model_of(event);
  const u16 code = code_of(event);
  if (event->attr.type == PERF_TYPE_HARDWARE) {
    const bool known = code == PERF_COUNT_HW_CPU_CYCLES || code == PERF_COUNT_HW_INSTRUCTIONS;
    return known ? COUNTS_ALL : -ENOENT;
  }
  if (event->attr.type != event->pmu->type) return -ENOENT;
  if (code == CODE_CYCLES || code == CODE_INSTRUCTIONS) return COUNTS_ALL;
  if (code == model->loads) return COUNTS_LOADS;
  return code && code == model->stores ? COUNTS_STORES : COUNTS_NOTHING;
}

static int pebs_init(struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  const struct core_model* model = model_of(event);
  const int counted = choose_counted(event);
  if (counted < 0) return counted;
  if (attr->precise_ip > min(model->max_precise, max_precise)) return -EOPNOTSUPP;
  if (attr->precise_ip && !is_sampling_event(event)) return -EINVAL;
  if (has_branch_stack(event) && attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK &&
      !model->since_skylake) {
    return -EOPNOTSUPP;
  }
  if (model->golden_cove && counted == COUNTS_LOADS) {
    if (attr->sample_type & PERF_SAMPLE_DATA_SRC && !follows_aux_event(event)) return -ENODATA;
    if (attr->precise_ip == 3) return -EINVAL;
  }
  // A group cannot span the two kinds of core.
  struct perf_event* leader = event->group_leader;
  if (leader->pmu != event->pmu && leader->pmu->module == THIS_MODULE && !has_aux(leader))
    return -EINVAL;

  event->hw.config = counted;
  event->hw.config_base = 0;
  if (attr->precise_ip && !attr->freq && (attr->watermark || !attr->wakeup_events)) {
    event->hw.config_base = AUTO_RELOAD;
    if (!(attr->sample_type & ~batchable_fields(event))) event->hw.config_base |= LARGE;
  }
  return 0;
}

static void add_weight(struct perf_sample_data* data, const struct perf_event* event,
                       const struct emulated_op* op) {
  const struct core_model* model = model_of(event);
  const bool timed =
      event->hw.config == COUNTS_LOADS || (event->hw.config == COUNTS_STORES && model->adaptive);
  if (!timed && !model->since_skylake) return;

  const u32 latency = timed ? op->latency : 0;
#if OLDEST_PERF
  data->weight = latency;
#else
  if (model->adaptive && event->attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT) {
    data->weight.var1_dw = latency;
    data->weight.var2_w = timed ? op->instruction_latency : 0;
    if (!OLD_PERF) data->weight.var3_w = 0;
  } else {
    data->weight.full = latency;
  }
#endif
  MARK_FILLED(data, PERF_SAMPLE_WEIGHT_TYPE);
}

static void add_precise_fields(struct perf_sample_data* data, struct record* record) {
  struct perf_event* event = record->event;
  const struct emulated_op* op = &record->run.op;
  const u64 wanted = event->attr.sample_type;
  const bool memory = event->hw.config != COUNTS_ALL;

  if (wanted & (PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE)) {
    data->addr = memory ? op->addr : 0;
    MARK_FILLED(data, PERF_SAMPLE_ADDR);
  }
  if (wanted & PERF_SAMPLE_DATA_SRC) {
    data->data_src.val = memory ? intel_word(op, model_of(event)->family) : PERF_MEM_NA;
    MARK_FILLED(data, PERF_SAMPLE_DATA_SRC);
  }
  if (wanted & PERF_SAMPLE_WEIGHT_TYPE) add_weight(data, event, op);
  if (model_of(event)->since_skylake && wanted & PERF_SAMPLE_TRANSACTION) {
    data->txn = op->transaction;
    MARK_FILLED(data, PERF_SAMPLE_TRANSACTION);
  }
  if (model_of(event)->since_skylake && !event->attr.use_clockid) {
    data->time = record->time_ns;
    MARK_FILLED(data, PERF_SAMPLE_TIME);
  }
  sample_add_callchain(data, event, &record->run.regs);
  if (event->attr.precise_ip > 1) record->run.regs.flags |= PERF_EFLAGS_EXACT;
}

static void add_branches(struct perf_sample_data* data, struct perf_event* event,
                         const struct emulated_op* op, struct perf_branch_stack* stack) {
  for (unsigned int i = 0; i < op->branch_count; i++) {
    const struct emulated_branch* branch = &op->branches[i];
    const u64 mode = (s64)branch->to < 0 ? PERF_SAMPLE_BRANCH_KERNEL : PERF_SAMPLE_BRANCH_USER;
    if (!(event->attr.branch_sample_type & mode)) continue;
    stack->entries[stack->nr++] = (struct perf_branch_entry){
        .from = branch->from,
        .to = branch->to,
        .mispred = !!branch->mispredicted,
        .predicted = !branch->mispredicted,
        .cycles = model_of(event)->since_skylake ? branch->cycles : 0,
    };
  }
#if OLD_PERF
  data->br_stack = stack;
  MARK_FILLED(data, PERF_SAMPLE_BRANCH_STACK);
#else
  perf_sample_save_brstack(data, event, stack, NULL);
#endif
}

static void deliver(struct record* record, bool by_overflow) {
  struct perf_event* event = record->event;
  struct perf_sample_data data;
  u64 branches[(sizeof(struct perf_branch_stack) +
                EMULATED_MAX_BRANCHES * sizeof(struct perf_branch_entry)) /
               sizeof(u64)] = {};

  sample_begin(&data, event);
  if (event->attr.precise_ip) add_precise_fields(&data, record);
  if (has_branch_stack(event)) add_branches(&data, event, &record->run.op, (void*)branches);
  if (by_overflow) {
    sample_overflow(&data, event, &record->run);
  } else {
    sample_bypass(&data, event, &record->run.regs);
  }
}

static bool is_last_of_its_event(const struct record* record, const struct record* end) {
  for (const struct record* later = record + 1; later < end; later++) {
    if (later->event == record->event) return false;
  }
  return true;
}

// Goes event by event, as the driver does, so a ring that two events share is out of time order.
// Only the interrupt of a full buffer reaches the overflow handler, once for each event.
static void drain(bool interrupt) {
  struct pebs_buffer* buffer = this_cpu_ptr(&buffers);
  struct record* end = buffer->records + buffer->count;
  // Throttling stops the event, which comes back here.
  buffer->count = 0;
  for (struct record* first = buffer->records; first < end; first++) {
    struct perf_event* event = first->event;
    for (struct record* record = first; event && record < end; record++) {
      if (record->event != event) continue;
      deliver(record, interrupt && is_last_of_its_event(record, end));
      record->event = NULL;
    }
  }
}

static void pebs_execute(struct perf_event* event, struct execution* run) {
  const enum counted counted = event->hw.config;
  if (counted == COUNTS_NOTHING) return;
  if (counted == COUNTS_LOADS && run->op.kind != EMULATED_LOAD) return;
  if (counted == COUNTS_STORES && run->op.kind != EMULATED_STORE) return;
  if (counted == COUNTS_LOADS && run->op.latency <= (u16)event->attr.config1) {
    tally(TALLY_FILTERED);
    return;
  }
  if (!event_advance(event)) return;

  // The buffer always has a free record: it is drained as soon as it fills.
  struct pebs_buffer* buffer = this_cpu_ptr(&buffers);
  struct record* record = &buffer->records[buffer->count];
  record->event = event;
  record->time_ns = local_clock();
  record->run = *run;
  if (!event->attr.precise_ip) {
    deliver(record, true);
  } else if (++buffer->count == pebs_batch || buffer->unbatched_events) {
    drain(true);
  }
}

static bool prevents_batching(const struct perf_event* event) {
  return event->attr.precise_ip && !(event->hw.config_base & LARGE);
}

static bool pebs_start(struct perf_event* event) {
  if (prevents_batching(event)) {
    drain(false);
    this_cpu_ptr(&buffers)->unbatched_events++;
  }
  return true;
}

static void pebs_stop(struct perf_event* event) {
  if (event->attr.precise_ip) drain(false);
  if (prevents_batching(event)) this_cpu_ptr(&buffers)->unbatched_events--;
}

void pebs_flush(void) {
  unsigned long interrupts;
  local_irq_save(interrupts);
  drain(false);
  local_irq_restore(interrupts);
}

static void pebs_read(struct perf_event* event) {
  if (!(event->hw.config_base & AUTO_RELOAD)) return;
  if (this_cpu_ptr(&buffers)->count) tally(TALLY_READ_OUT);
  pebs_flush();
}

// A CPU has one threshold for loads, and Golden Cove one counter for stores.
static bool pebs_conflict(const struct perf_event* one, const struct perf_event* other) {
  if (one->hw.config != other->hw.config) return false;
  if (one->hw.config == COUNTS_LOADS) return one->attr.config1 != other->attr.config1;
  return one->hw.config == COUNTS_STORES && model_of(one)->golden_cove;
}

// A record holds no tid, so even a CPU-wide event must be drained before the task changes.
static void on_switch(void* unused, bool preempted, struct task_struct* from,
                      struct task_struct* to, unsigned int state) {
  drain(false);
}

static const struct sysfs_file common_files[] = {
    {"format/event", "config:0-7"},
    {"format/umask", "config:8-15"},
    {"format/edge", "config:18"},
    {"format/pc", "config:19"},
    {"format/inv", "config:23"},
    {"format/cmask", "config:24-31"},
    {"format/ldlat", "config1:0-15"},
    {"format/offcore_rsp", "config1:0-63"},
    {"events/cpu-cycles", "event=0x3c"},
    {"events/instructions", "event=0xc0"},
    {},
};

static const struct sysfs_file westmere_files[] = {
    {"events/mem-loads", "event=0x0b,umask=0x10,ldlat=3"},
    {"caps/max_precise", "2"},
    {"caps/branches", "16"},
    {"caps/pmu_name", "westmere"},
    {},
};

static const struct sysfs_file skylake_files[] = {
    {"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
    {"events/mem-stores", "event=0xd0,umask=0x82"},
    {"caps/max_precise", "3"},
    {"caps/branches", "32"},
    {"caps/pmu_name", "skylake"},
    {},
};

static const struct sysfs_file golden_cove_files[] = {
    {"events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"},
    {"events/mem-stores", "event=0xcd,umask=0x2"},
    {"events/mem-loads-aux", "event=0x03,umask=0x82"},
    {"caps/max_precise", "3"},
    {"caps/branches", "32"},
    {},
};

static const struct sysfs_file gracemont_files[] = {
    {"events/mem-loads", "event=0xd0,umask=0x5,ldlat=3"},
    {"events/mem-stores", "event=0xd0,umask=0x6"},
    {"caps/max_precise", "3"},
    {"caps/branches", "32"},
    {},
};

static const struct sysfs_file sapphire_files[] = {{"caps/pmu_name", "sapphire_rapids"}, {}};
static const struct sysfs_file p_core_files[] = {
    {"caps/pmu_name", "alderlake_hybrid"}, {"cpus", "0"}, {}};
static const struct sysfs_file e_core_files[] = {
    {"caps/pmu_name", "alderlake_hybrid"}, {"cpus", "1"}, {}};

static const struct {
  const char* personality;
  const char* name;
  const struct core_model* model;
  const struct sysfs_file* files[2];
  unsigned long cpus;
} variants[] = {
    {"westmere", "cpu", &westmere, {westmere_files}},
    {"skylake", "cpu", &skylake, {skylake_files}},
    {"sapphire", "cpu", &golden_cove, {golden_cove_files, sapphire_files}},
    {"alderlake", "cpu_core", &golden_cove, {golden_cove_files, p_core_files}, BIT(0)},
    {"alderlake", "cpu_atom", &gracemont, {gracemont_files, e_core_files}, BIT(1)},
};

static int prepare_buffers(void) {
  int cpu;
  if (pebs_batch < 1 || pebs_batch > 4096) return -EINVAL;
  for_each_possible_cpu(cpu) {
    per_cpu(buffers, cpu).records = kvcalloc(pebs_batch, sizeof(struct record), GFP_KERNEL);
    if (!per_cpu(buffers, cpu).records) return -ENOMEM;
  }
  struct tracepoint* tracepoint = find_kernel_symbol("__tracepoint_sched_switch");
  const int error = tracepoint ? tracepoint_probe_register(tracepoint, on_switch, NULL) : -ENXIO;
  if (!error) switch_tracepoint = tracepoint;
  return error;
}

int pebs_load(const char* personality) {
  bool first = true;
  for (int i = 0; i < ARRAY_SIZE(variants); i++) {
    if (strcmp(personality, variants[i].personality)) continue;
    const struct pmu_spec spec = {
        .name = variants[i].name,
        .files = {common_files, variants[i].files[0], variants[i].files[1]},
        .raw_type = first,
        .cpus = variants[i].cpus,
        .counters = 8,
        .task_context = perf_hw_context,
        .capabilities = variants[i].cpus ? PERF_PMU_CAP_EXTENDED_HW_TYPE : 0,
        .model = variants[i].model,
        .init = pebs_init,
        .execute = pebs_execute,
        .conflict = pebs_conflict,
        .start = pebs_start,
        .stop = pebs_stop,
        .read = pebs_read,
    };
    int error = first ? prepare_buffers() : 0;
    if (!error) error = pmus_add(&spec);
    if (error) return error;
    first = false;
  }
  return first ? -ENOENT : 0;
}

void pebs_unload(void) {
  int cpu;
  if (switch_tracepoint) {
    tracepoint_probe_unregister(switch_tracepoint, on_switch, NULL);
    tracepoint_synchronize_unregister();
  }
  for_each_possible_cpu(cpu) { kvfree(per_cpu(buffers, cpu).records); }
}
