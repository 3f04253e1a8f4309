/* Samplers: which memory a piece of code waits for, and which instructions touch it. */
#ifndef ADDRTOP_SAMPLING_H
#define ADDRTOP_SAMPLING_H

#include <addrtop/base.h>

typedef struct addrtop_sampler addrtop_sampler;

/* Flags of a sample. A member that it does not have is 0. */
enum {
  ADDRTOP_SAMPLE_HAS_TIME = 1 << 0,
  ADDRTOP_SAMPLE_HAS_PID = 1 << 1,
  ADDRTOP_SAMPLE_HAS_TID = 1 << 2,
  ADDRTOP_SAMPLE_HAS_CPU = 1 << 3,
  ADDRTOP_SAMPLE_HAS_IP = 1 << 4,
  ADDRTOP_SAMPLE_HAS_ADDRESS = 1 << 5,
  ADDRTOP_SAMPLE_HAS_LATENCY = 1 << 6,
  ADDRTOP_SAMPLE_HAS_DATA_SOURCE = 1 << 7,
  ADDRTOP_SAMPLE_IS_IN_KERNEL = 1 << 8,
  /* An atomic is both of these, and a sample whose source cannot tell is neither. */
  ADDRTOP_SAMPLE_IS_READ = 1 << 9,
  ADDRTOP_SAMPLE_IS_WRITE = 1 << 10,
  ADDRTOP_SAMPLE_CHAIN_IS_CUT = 1 << 11
};

typedef struct addrtop_sample {
  uint32_t size;
  uint32_t flags;
  uint32_t event; /* its place among the sampler's events */
  uint32_t cpu;
  uint32_t pid;
  uint32_t tid;
  uint64_t time_ns; /* CLOCK_MONOTONIC; perf's own clock for SPE, and for PEBS on the mmap path */
  uint64_t ip;
  uint64_t address;
  uint64_t latency;     /* in the sampler's latency_unit */
  uint64_t period;      /* how many occurrences it stands for; ns for the timer */
  uint64_t page_size;   /* 0 is unknown */
  uint64_t data_source; /* the driver's perf_mem_data_src: snoop, TLB, lock and more */
  const char* level;    /* "L1", "RAM", "minor" and so on, or null; lasts as long as the library */
} addrtop_sample;

/* Kinds of further words. */
enum {
  ADDRTOP_WORDS_KERNEL_CHAIN = 2, /* innermost frame first */
  ADDRTOP_WORDS_USER_CHAIN = 3,
  ADDRTOP_WORDS_PHYSICAL_ADDRESS = 4,
  ADDRTOP_WORDS_INSTRUCTION_LATENCY = 5, /* these three are cycles */
  ADDRTOP_WORDS_ISSUE_LATENCY = 6,
  ADDRTOP_WORDS_TRANSLATION_LATENCY = 7,
  ADDRTOP_WORDS_TRANSACTION = 8, /* perf's PERF_TXN word */
  ADDRTOP_WORDS_REGISTERS = 9,   /* a mask of perf's register numbers, then a value for each bit */
  ADDRTOP_WORDS_BRANCHES = 10,   /* perf_branch_entry, three words each; the newest first */
  ADDRTOP_WORDS_COUNTERS = 13    /* what each of `counters` has counted in the sample's thread */
};

/* For a sample as the callback got it, never a copy. `*count` is 0 if it has no such words. */
ADDRTOP_API addrtop_status addrtop_sample_words(const addrtop_sample* sample, uint32_t kind,
                                                const uint64_t** words, size_t* count);

/* Runs on the sampler's own thread, one call at a time. The samples expire when it returns. Of its
 * own sampler it may call start, pause, describe and totals; the rest gives ADDRTOP_ERROR_ORDER. */
typedef void (*addrtop_callback)(const addrtop_sample* const* samples, size_t count, void* context);

/* Flags of the options. */
enum {
  ADDRTOP_WITH_CALL_CHAINS = 1 << 0, /* by frame pointers */
  ADDRTOP_WITH_REGISTERS = 1 << 1,
  ADDRTOP_WITH_PHYSICAL_ADDRESSES = 1 << 2,
  ADDRTOP_WITH_PAGE_SIZES = 1 << 3,
  ADDRTOP_WITH_LATENCIES = 1 << 4,
  ADDRTOP_WITH_TRANSACTIONS = 1 << 5,
  ADDRTOP_WITH_BRANCHES = 1 << 6,
  ADDRTOP_WITH_NODES = 1 << 7, /* in the result; implied where there is no other delivery */
  ADDRTOP_FILE_IS_PERF_DATA = 1 << 8,
  ADDRTOP_BINS_OF_CODE = 1 << 9 /* by ip instead of data address */
};

/* Each member may be 0. Texts are as after the command line's flag of that name, and are copied. */
typedef struct addrtop_sampler_options {
  uint32_t size;
  uint32_t flags;
  const char* source;   /* "auto", "pebs", "ibs", "spe", "timer" or "faults" */
  const char* events;   /* instead of a source: "page-faults,PAPI_L2_DCM,mem:0x1000/8:w" */
  uint64_t period;      /* one sample in this many occurrences */
  uint64_t frequency;   /* or this many a second */
  const char* filter;   /* "latency >= 200 && op == load" */
  const char* counters; /* events to read with each sample; only for a target of threads */
  const char* path;     /* "auto", "bpf" or "mmap" */
  uint64_t ring_size;   /* bytes for each CPU */

  /* The deliveries, of which any go together. */
  const char* file;
  addrtop_callback callback;
  void* context;
  uint64_t batch;       /* samples in each call but that of a stop; 0 is 1 */
  const char* keys;     /* of the result's rows: "page", "region,object" */
  uint64_t bucket_size; /* for the key `bucket` */
  uint64_t bins_start;  /* the result has `bin_count` bins of `bin_size` bytes from this address */
  uint64_t bin_size;
  uint64_t bin_count;
} addrtop_sampler_options;

/* Flags of a description. */
enum {
  ADDRTOP_SAMPLER_IS_USER_ONLY = 1 << 0,    /* privileges did not allow sampling the kernel */
  ADDRTOP_SAMPLER_COUNTS_IN_KERNEL = 1 << 1 /* rows and bins are aggregated there */
};

/* The strings last as long as the sampler. */
typedef struct addrtop_sampler_description {
  uint32_t size;
  uint32_t flags;
  const char* source;
  const char* path;
  const char* latency_unit; /* "cycles", "ns" or empty */
  const char* const* events;
  size_t event_count; /* 1 without `events` */
} addrtop_sampler_description;

/* Counts of samples: seen = filtered + kept + lost. */
typedef struct addrtop_totals {
  uint32_t size;
  uint32_t flags;
  uint64_t seen;
  uint64_t filtered;
  uint64_t kept;
  uint64_t lost;
  uint64_t throttled_ns;
  uint64_t lost_names; /* marks, mappings and thread names */
} addrtop_totals;

/* Does all that is slow, and samples nothing yet. `options` may be null. */
ADDRTOP_API addrtop_status addrtop_sampler_create(const addrtop_target* target,
                                                  const addrtop_sampler_options* options,
                                                  addrtop_sampler** sampler);
/* Finishes it first, if that is still to do. It is gone even if that fails. */
ADDRTOP_API addrtop_status addrtop_sampler_destroy(addrtop_sampler* sampler);
ADDRTOP_API addrtop_status addrtop_sampler_describe(addrtop_sampler* sampler,
                                                    addrtop_sampler_description* description);

/* Any number of times; the samples add up. */
ADDRTOP_API addrtop_status addrtop_sampler_start(addrtop_sampler* sampler);
/* Stops at once, while delivery goes on in the background. */
ADDRTOP_API addrtop_status addrtop_sampler_pause(addrtop_sampler* sampler);
/* Stops, unless it is paused, and returns when the callback and the result have every sample. */
ADDRTOP_API addrtop_status addrtop_sampler_stop(addrtop_sampler* sampler);
/* Stops for good, and completes the file. Totals and the result remain. */
ADDRTOP_API addrtop_status addrtop_sampler_finish(addrtop_sampler* sampler);
/* At any time. They are exact after a stop, and otherwise may lag. */
ADDRTOP_API addrtop_status addrtop_sampler_totals(addrtop_sampler* sampler, addrtop_totals* totals);

#endif
