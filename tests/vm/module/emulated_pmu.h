// SPDX-License-Identifier: GPL-2.0
// What the parts of the module share. Operations execute with interrupts off, as do perf's
// scheduling callbacks, so per-CPU state needs no lock.
#ifndef EMULATED_PMU_H
#define EMULATED_PMU_H

#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/version.h>

#include "emulated_op.h"

// Only 5.10, 6.1 and 6.12 are supported, so one test stands for every change between two of them.
#define OLD_PERF (LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0))
#define OLDEST_PERF (LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0))

#if OLDEST_PERF
#define PERF_SAMPLE_WEIGHT_TYPE PERF_SAMPLE_WEIGHT
#define PERF_SAMPLE_DATA_PAGE_SIZE 0
#define PERF_SAMPLE_CODE_PAGE_SIZE 0
#define PERF_PMU_CAP_EXTENDED_HW_TYPE 0
#define MARK_FILLED(data, field) ((void)0)
#else
#define MARK_FILLED(data, field) ((data)->sample_flags |= (field))
#endif

struct execution {
  struct emulated_op op;
  struct pt_regs regs;
};

// `path` is "name" or "folder/name". A list ends with a null path.
struct sysfs_file {
  const char* path;
  const char* text;
};

struct pmu_spec {
  const char* name;
  const struct sysfs_file* files[4];
  bool raw_type;          // takes PERF_TYPE_RAW instead of a dynamic type
  unsigned long cpus;     // one bit for each CPU that has this PMU; 0 means all
  unsigned int counters;  // how many events can be active on a CPU
  int task_context;
  int capabilities;
  const void* model;

  int (*init)(struct perf_event* event);
  void (*execute)(struct perf_event* event, struct execution* run);
  // The rest are optional.
  bool (*conflict)(const struct perf_event* one,
                   const struct perf_event* other);  // they take turns
  bool (*start)(struct perf_event* event);
  void (*stop)(struct perf_event* event);
  void (*read)(struct perf_event* event);
  void* (*setup_aux)(struct perf_event* event, void** pages, int page_count, bool overwrite);
  void (*free_aux)(void* buffer);
  long (*snapshot_aux)(struct perf_event* event, struct perf_output_handle* sample,
                       unsigned long size);
};

enum tally {
  TALLY_OPS,
  TALLY_OVERFLOWED,
  TALLY_BYPASSED,
  TALLY_FILTERED,
  TALLY_EXCLUDED,
  TALLY_MISSED,
  TALLY_AUX_RECORDS,
  TALLY_READ_OUT,
  TALLY_COUNT,
};

// device.c
void tally(enum tally which);
void* find_kernel_symbol(const char* name);

// pmu.c
int pmus_init(void);
int pmus_add(const struct pmu_spec* spec);
void pmus_remove(void);
void pmus_execute(struct execution* run);
const struct pmu_spec* spec_of(const struct perf_event* event);
void event_halt(struct perf_event* event);
bool event_advance(struct perf_event* event);
void sample_begin(struct perf_sample_data* data, struct perf_event* event);
void sample_add_callchain(struct perf_sample_data* data, struct perf_event* event,
                          struct pt_regs* regs);
void sample_overflow(struct perf_sample_data* data, struct perf_event* event,
                     struct execution* run);
void sample_bypass(struct perf_sample_data* data, struct perf_event* event, struct pt_regs* regs);

// words.c
enum intel_family { INTEL_WESTMERE, INTEL_SKYLAKE, INTEL_GOLDEN_COVE, INTEL_ATOM };
u64 intel_word(const struct emulated_op* op, enum intel_family family);
u64 amd_word(const struct emulated_op* op, int generation);
u64 amd_data2(const struct emulated_op* op, int generation);

// Each load function returns -ENOENT for a personality that is not its own. The unload functions
// may be called whatever was loaded.
#ifdef CONFIG_X86
int pebs_load(const char* personality);
void pebs_unload(void);
void pebs_flush(void);
int ibs_load(const char* personality);
void ibs_unload(void);
#else
static inline int pebs_load(const char* personality) { return -ENOENT; }
static inline void pebs_unload(void) {}
static inline void pebs_flush(void) {}
static inline int ibs_load(const char* personality) { return -ENOENT; }
static inline void ibs_unload(void) {}
#endif
int spe_load(const char* personality);
void spe_unload(void);

// pt.c and uncore.c, beside any personality
int pt_load(void);
int uncore_load(void);
void uncore_execute(const struct emulated_op* op);

#endif
