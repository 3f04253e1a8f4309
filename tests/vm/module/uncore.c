// SPDX-License-Identifier: GPL-2.0
// Two memory controllers, which take turns by cache line, and an energy meter that ticks once for
// each operation. Like the real ones, they see every CPU and know no tasks.
#include "emulated_pmu.h"

static bool uncore;
module_param(uncore, bool, 0444);
MODULE_PARM_DESC(uncore, "add uncore_imc_0, uncore_imc_1 and power");

enum { CODE_READS = 0x0304, CODE_WRITES = 0x0c04, CODE_ENERGY = 0x02 };

struct box {
  atomic64_t reads;
  atomic64_t writes;
};

static struct box boxes[2];
static atomic64_t energy;

void uncore_execute(const struct emulated_op* op) {
  struct box* box = &boxes[op->addr / 64 % ARRAY_SIZE(boxes)];
  if (op->kind == EMULATED_LOAD) atomic64_inc(&box->reads);
  if (op->kind == EMULATED_STORE) atomic64_inc(&box->writes);
  atomic64_inc(&energy);
}

// Null for a code that the PMU lacks.
static const atomic64_t* register_of(const struct perf_event* event) {
  const struct box* box = spec_of(event)->model;
  if (!box) return event->attr.config == CODE_ENERGY ? &energy : NULL;
  if (event->attr.config == CODE_READS) return &box->reads;
  return event->attr.config == CODE_WRITES ? &box->writes : NULL;
}

static int uncore_init(struct perf_event* event) {
  if (event->attr.type != event->pmu->type) return -ENOENT;
  if (is_sampling_event(event) || event->cpu < 0 || !register_of(event)) return -EINVAL;
  // Any other CPU is taken silently, and gives the same count again.
  event->cpu = 0;
  return 0;
}

static bool uncore_start(struct perf_event* event) {
  local64_set(&event->hw.prev_count, atomic64_read(register_of(event)));
  return true;
}

static void uncore_read(struct perf_event* event) {
  const u64 now = atomic64_read(register_of(event));
  local64_add(now - local64_xchg(&event->hw.prev_count, now), &event->count);
}

static void ignore_operation(struct perf_event* event, struct execution* run) {}

static const struct sysfs_file controller_files[] = {
    {"cpumask", "0"},
    {"format/event", "config:0-7"},
    {"format/umask", "config:8-15"},
    {"events/cas_count_read", "event=0x04,umask=0x03"},
    {"events/cas_count_read.scale", "6.103515625e-5"},
    {"events/cas_count_read.unit", "MiB"},
    {"events/cas_count_write", "event=0x04,umask=0x0c"},
    {"events/cas_count_write.scale", "6.103515625e-5"},
    {"events/cas_count_write.unit", "MiB"},
    {},
};

static const struct sysfs_file power_files[] = {
    {"cpumask", "0"},
    {"format/event", "config:0-7"},
    {"events/energy-pkg", "event=0x02"},
    {"events/energy-pkg.scale", "2.3283064365386962890625e-10"},
    {"events/energy-pkg.unit", "Joules"},
    {},
};

static int add_uncore_pmu(const char* name, const struct sysfs_file* files, const struct box* box) {
  const struct pmu_spec spec = {
      .name = name,
      .files = {files},
      .counters = 4,
      .task_context = perf_invalid_context,
      .capabilities = PERF_PMU_CAP_NO_EXCLUDE,
      .model = box,
      .init = uncore_init,
      .execute = ignore_operation,
      .start = uncore_start,
      .stop = uncore_read,
      .read = uncore_read,
  };
  return pmus_add(&spec);
}

int uncore_load(void) {
  if (!uncore) return 0;
  int error = add_uncore_pmu("uncore_imc_0", controller_files, &boxes[0]);
  if (!error) error = add_uncore_pmu("uncore_imc_1", controller_files, &boxes[1]);
  return error ?: add_uncore_pmu("power", power_files, NULL);
}
