/* Event sets: counters that are started, read and stopped together. */
#ifndef ADDRTOP_COUNTING_H
#define ADDRTOP_COUNTING_H

#include <addrtop/base.h>

typedef struct addrtop_event_set addrtop_event_set;

/* Flags of a set. */
enum {
  /* Each name or {group} takes turns on the counters, and is scaled to the whole time. Without
   * this, the set is one group, and refuses more than fits. */
  ADDRTOP_MULTIPLEX = 1 << 0
};

/* Flags of a count. */
enum {
  /* Not set for an event that never had a counter, nor for a ratio whose divisor is 0. */
  ADDRTOP_COUNT_HAS_VALUE = 1 << 0,
  /* The target kept starting threads during the start, and one of them may not be counted. */
  ADDRTOP_COUNT_MAY_MISS_THREADS = 1 << 1
};

typedef struct addrtop_count {
  uint32_t size;
  uint32_t flags;
  uint64_t count;       /* scaled up to all of time_ns; of a ratio, the dividend */
  uint64_t divisor;     /* of a ratio */
  uint64_t time_ns;     /* for which the target ran, summed over its threads or CPUs */
  uint64_t measured_ns; /* the part of that in which the event had a counter */
  double measured;      /* that part as a share; below 1, the count is an estimate */
  double value;         /* the count in the event's unit, or the ratio; NaN if there is none */
} addrtop_count;

/* Flags of an event. */
enum {
  ADDRTOP_EVENT_IS_RATIO = 1 << 0,
  ADDRTOP_EVENT_IS_USER_ONLY = 1 << 1,  /* privileges did not allow counting in the kernel */
  ADDRTOP_EVENT_IS_SYSTEM_WIDE = 1 << 2 /* an uncore event, which ignores the target */
};

/* The strings are valid until the set's next add, remove or destroy. */
typedef struct addrtop_event {
  uint32_t size;
  uint32_t flags;
  const char* name;
  const char* unit;    /* empty for a plain count */
  const char* formula; /* the events behind the name on this host */
} addrtop_event;

ADDRTOP_API addrtop_status addrtop_event_set_create(const addrtop_target* target, uint32_t flags,
                                                    addrtop_event_set** set);
/* It may be running. */
ADDRTOP_API addrtop_status addrtop_event_set_destroy(addrtop_event_set* set);

/* Appends all of a list such as "page-faults,PAPI_L2_DCM,ipc,{cycles,instructions}:u", or none of
 * it. This and remove need a set that is not running. */
ADDRTOP_API addrtop_status addrtop_event_set_add(addrtop_event_set* set, const char* names);
ADDRTOP_API addrtop_status addrtop_event_set_remove(addrtop_event_set* set, const char* name);
ADDRTOP_API addrtop_status addrtop_event_set_size(addrtop_event_set* set, size_t* size);
ADDRTOP_API addrtop_status addrtop_event_set_describe(addrtop_event_set* set, size_t index,
                                                      addrtop_event* event);

/* From 0. */
ADDRTOP_API addrtop_status addrtop_event_set_start(addrtop_event_set* set);
/* Fills one count for each name, in their order. After a stop, these are the final counts. */
ADDRTOP_API addrtop_status addrtop_event_set_read(addrtop_event_set* set, addrtop_count* counts,
                                                  size_t capacity);
/* Adds to `counts`, which are zeroed or from earlier calls, and resets at the same instant. */
ADDRTOP_API addrtop_status addrtop_event_set_accumulate(addrtop_event_set* set,
                                                        addrtop_count* counts, size_t capacity);
ADDRTOP_API addrtop_status addrtop_event_set_reset(addrtop_event_set* set);
/* Also reads, unless `counts` is null. */
ADDRTOP_API addrtop_status addrtop_event_set_stop(addrtop_event_set* set, addrtop_count* counts,
                                                  size_t capacity);

/* ADDRTOP_OK if the caller could count each of the names on this host. */
ADDRTOP_API addrtop_status addrtop_check_events(const char* names);

/* A name that means the same on every CPU. The strings last as long as the library. */
typedef struct addrtop_preset {
  uint32_t size;
  uint32_t flags; /* ADDRTOP_EVENT_IS_RATIO */
  const char* name;
  const char* papi_name; /* empty if PAPI has none */
  const char* description;
} addrtop_preset;

/* All presets, whether or not this host has them. Sets `*count` to their number, and fills as many
 * as fit; `presets` may be null if `capacity` is 0. */
ADDRTOP_API addrtop_status addrtop_list_presets(addrtop_preset* presets, size_t capacity,
                                                size_t* count);

#endif
