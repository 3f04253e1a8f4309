// SPDX-License-Identifier: GPL-2.0
// What every personality needs from perf: registration, sysfs, scheduling and sample delivery.
#include <linux/slab.h>

#include "emulated_pmu.h"

enum { MAX_PMUS = 6, MAX_ACTIVE = 16, MAX_FILES = 16 };

static int open_error;
module_param(open_error, int, 0444);
MODULE_PARM_DESC(open_error, "refuse every event with this errno, as under some hypervisors");

static bool throttles_groups;
module_param(throttles_groups, bool, 0444);
MODULE_PARM_DESC(throttles_groups,
                 "only a group's leader tells of throttling, as from Linux 6.16 on");

static const char* const folders[] = {NULL, "format", "events", "caps"};

struct folder {
  struct attribute_group group;
  struct perf_pmu_events_attr files[MAX_FILES];
  struct attribute* list[MAX_FILES + 1];
  unsigned int count;
};

struct emulated_pmu {
  struct pmu pmu;
  struct pmu_spec spec;
  struct folder folders[ARRAY_SIZE(folders)];
  const struct attribute_group* groups[ARRAY_SIZE(folders) + 1];
};

struct active_events {
  struct perf_event* slots[MAX_ACTIVE];
};

static struct emulated_pmu* pmus[MAX_PMUS];
static unsigned int pmu_count;
static DEFINE_PER_CPU(struct active_events, active);

static typeof(&perf_event_overflow) kernel_overflow;
static typeof(&perf_event_output) kernel_output;
static typeof(&perf_event_account_interrupt) kernel_account_interrupt;
static typeof(&perf_callchain) kernel_callchain;

int pmus_init(void) {
  kernel_overflow = find_kernel_symbol("perf_event_overflow");
  kernel_output = find_kernel_symbol("perf_event_output");
  kernel_account_interrupt = find_kernel_symbol("perf_event_account_interrupt");
  kernel_callchain = find_kernel_symbol("perf_callchain");
  const bool found =
      kernel_overflow && kernel_output && kernel_account_interrupt && kernel_callchain;
  return found ? 0 : -ENXIO;
}

static const struct pmu_spec* spec_of_pmu(const struct pmu* pmu) {
  return &container_of(pmu, struct emulated_pmu, pmu)->spec;
}

const struct pmu_spec* spec_of(const struct perf_event* event) { return spec_of_pmu(event->pmu); }

static bool has_cpu(const struct pmu* pmu, int cpu) {
  const unsigned long cpus = spec_of_pmu(pmu)->cpus;
  return !cpus || cpus & BIT(cpu);
}

#if OLD_PERF
static int event_can_run_here(struct perf_event* event) {
  return has_cpu(event->pmu, smp_processor_id());
}
#else
static bool pmu_is_absent(struct pmu* pmu, int cpu) { return !has_cpu(pmu, cpu); }
#endif

static int event_init(struct perf_event* event) {
  if (event->cpu >= 0 && !has_cpu(event->pmu, event->cpu)) return -ENOENT;
  const int error = spec_of(event)->init(event);
  if (!error && open_error) return -open_error;
  if (!error && event->attr.freq && event->attr.sample_freq) {
    event->hw.sample_period = event->hw.last_period = EMULATED_FREQ_PERIOD;
  }
  return error;
}

static void event_start(struct perf_event* event, int flags) {
  const struct pmu_spec* spec = spec_of(event);
  if (!(event->hw.state & PERF_HES_STOPPED)) return;
  if (!spec->start || spec->start(event)) event->hw.state = 0;
  perf_event_update_userpage(event);
}

void event_halt(struct perf_event* event) {
  const struct pmu_spec* spec = spec_of(event);
  if (event->hw.state & PERF_HES_STOPPED) return;
  event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
  if (spec->stop) spec->stop(event);
}

static void event_stop(struct perf_event* event, int flags) { event_halt(event); }

static int event_add(struct perf_event* event, int flags) {
  struct perf_event** slots = this_cpu_ptr(&active)->slots;
  unsigned int used = 0;
  int vacant = -1;
  for (int i = MAX_ACTIVE - 1; i >= 0; i--) {
    if (!slots[i]) vacant = i;
    if (!slots[i] || slots[i]->pmu != event->pmu) continue;
    if (spec_of(event)->conflict && spec_of(event)->conflict(event, slots[i])) return -ENOSPC;
    used++;
  }
  if (vacant < 0 || used >= spec_of(event)->counters) return -ENOSPC;

  event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
  if (flags & PERF_EF_START) {
    event_start(event, PERF_EF_RELOAD);
    if (event->hw.state & PERF_HES_STOPPED) return -EINVAL;
  }
  event->hw.idx = vacant;
  slots[vacant] = event;
  return 0;
}

static void event_del(struct perf_event* event, int flags) {
  event_halt(event);
  this_cpu_ptr(&active)->slots[event->hw.idx] = NULL;
  perf_event_update_userpage(event);
}

static void event_read(struct perf_event* event) {
  if (spec_of(event)->read) spec_of(event)->read(event);
}

void pmus_execute(struct execution* run) {
  const bool user = user_mode(&run->regs);
  for (int i = 0; i < MAX_ACTIVE; i++) {
    struct perf_event* event = this_cpu_ptr(&active)->slots[i];
    if (!event || (run->op.kind == EMULATED_TRACE) != !!spec_of(event)->snapshot_aux) continue;
    if (user ? event->attr.exclude_user : event->attr.exclude_kernel) {
      tally(TALLY_EXCLUDED);
    } else if (event->hw.state & PERF_HES_STOPPED) {
      tally(TALLY_MISSED);
    } else {
      spec_of(event)->execute(event, run);
    }
  }
}

// Counts one operation as a whole period, and tells whether the event takes samples.
bool event_advance(struct perf_event* event) {
  struct hw_perf_event* hw = &event->hw;
  const bool sampling = is_sampling_event(event);
  hw->last_period = hw->sample_period;
  local64_add(sampling ? hw->sample_period : 1, &event->count);
  // Hide the progress from the frequency feedback, which would raise the period without end.
  hw->freq_count_stamp = local64_read(&event->count);
  return sampling;
}

void sample_begin(struct perf_sample_data* data, struct perf_event* event) {
  // A reader that ignores sample_flags must see garbage, not lucky zeros.
  memset(data, 0xa5, sizeof(*data));
  perf_sample_data_init(data, 0, event->hw.last_period);
}

void sample_add_callchain(struct perf_sample_data* data, struct perf_event* event,
                          struct pt_regs* regs) {
  if (!(event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)) return;
#if OLDEST_PERF
  if (!(event->attr.sample_type & __PERF_SAMPLE_CALLCHAIN_EARLY)) return;
#endif
  data->callchain = kernel_callchain(event, regs);
  MARK_FILLED(data, PERF_SAMPLE_CALLCHAIN);
#if !OLD_PERF
  data->dyn_size += (1 + data->callchain->nr) * sizeof(u64);
#endif
}

void sample_overflow(struct perf_sample_data* data, struct perf_event* event,
                     struct execution* run) {
  event->hw.interrupts = 0;
  if (run->op.flags & EMULATED_THROTTLE) {
    // The first interrupt of a tick restarts the count, so spend that one first.
    struct perf_event* teller = throttles_groups ? event->group_leader : event;
    teller->hw.freq_time_stamp = 0;
    kernel_account_interrupt(teller);
    teller->hw.interrupts = INT_MAX;
    if (teller != event) kernel_account_interrupt(teller);
  }
  // The frequency feedback ignores a sample that follows a long gap.
  event->hw.freq_time_stamp = 0;
  tally(TALLY_OVERFLOWED);
  if (kernel_overflow(event, data, &run->regs)) event_halt(event);
}

void sample_bypass(struct perf_sample_data* data, struct perf_event* event, struct pt_regs* regs) {
  tally(TALLY_BYPASSED);
  kernel_output(event, data, regs);
}

static int add_file(struct emulated_pmu* self, const struct sysfs_file* file) {
  const char* name = kbasename(file->path);
  struct folder* folder = &self->folders[0];
  for (int i = 1; i < ARRAY_SIZE(folders); i++) {
    if (name != file->path && str_has_prefix(file->path, folders[i])) folder = &self->folders[i];
  }
  if (folder->count == MAX_FILES) return -E2BIG;

  struct perf_pmu_events_attr* entry = &folder->files[folder->count];
  sysfs_attr_init(&entry->attr.attr);
  entry->attr.attr.name = name;
  entry->attr.attr.mode = 0444;
  entry->attr.show = perf_event_sysfs_show;
  entry->event_str = file->text;
  folder->list[folder->count++] = &entry->attr.attr;
  return 0;
}

static int describe_in_sysfs(struct emulated_pmu* self) {
  for (int i = 0; i < ARRAY_SIZE(self->spec.files); i++) {
    for (const struct sysfs_file* file = self->spec.files[i]; file && file->path; file++) {
      const int error = add_file(self, file);
      if (error) return error;
    }
  }
  const struct attribute_group** next = self->groups;
  for (int i = 0; i < ARRAY_SIZE(folders); i++) {
    struct folder* folder = &self->folders[i];
    folder->group = (struct attribute_group){.name = folders[i], .attrs = folder->list};
    if (folder->count) *next++ = &folder->group;
  }
  return 0;
}

int pmus_add(const struct pmu_spec* spec) {
  if (pmu_count == MAX_PMUS) return -E2BIG;
  struct emulated_pmu* self = kzalloc(sizeof(*self), GFP_KERNEL);
  if (!self) return -ENOMEM;
  self->spec = *spec;
  self->pmu = (struct pmu){
      .module = THIS_MODULE,
      .attr_groups = self->groups,
      .task_ctx_nr = spec->task_context,
      .capabilities = spec->capabilities,
      .event_init = event_init,
      .add = event_add,
      .del = event_del,
      .start = event_start,
      .stop = event_stop,
      .read = event_read,
      .setup_aux = spec->setup_aux,
      .free_aux = spec->free_aux,
      .snapshot_aux = spec->snapshot_aux,
  };
#if OLD_PERF
  // Without this, only the first PMU since boot may use the hardware context.
  self->pmu.capabilities |= PERF_PMU_CAP_HETEROGENEOUS_CPUS;
  self->pmu.filter_match = event_can_run_here;
#else
  self->pmu.filter = pmu_is_absent;
#endif

  int error = describe_in_sysfs(self);
  if (!error)
    error = perf_pmu_register(&self->pmu, spec->name, spec->raw_type ? PERF_TYPE_RAW : -1);
  if (error) {
    kfree(self);
    return error;
  }
  pmus[pmu_count++] = self;
  return 0;
}

void pmus_remove(void) {
  while (pmu_count) {
    struct emulated_pmu* self = pmus[--pmu_count];
    perf_pmu_unregister(&self->pmu);
#if OLD_PERF
    // A task's context outlives its events and keeps using the PMU it was made for, so leave
    // behind what the scheduler touches.
    self->pmu.pmu_disable_count = alloc_percpu(int);
#else
    kfree(self);
#endif
  }
}
