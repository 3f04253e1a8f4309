/* What a sampler has found so far. A result never changes, and may outlive its sampler; its strings
 * last as long as it does. A function that lists sets `*count` to the number that there are, and
 * fills as many as fit; its array may be null if `capacity` is 0. */
#ifndef ADDRTOP_RESULT_H
#define ADDRTOP_RESULT_H

#include <addrtop/sampling.h>

typedef struct addrtop_result addrtop_result;

/* For a sampler that is not running. */
ADDRTOP_API addrtop_status addrtop_result_create(addrtop_sampler* sampler, addrtop_result** result);
ADDRTOP_API addrtop_status addrtop_result_destroy(addrtop_result* result);

ADDRTOP_API addrtop_status addrtop_result_totals(addrtop_result* result, addrtop_totals* totals);

/* The samples that were served at one level, from memory on one node. */
typedef struct addrtop_accesses {
  uint32_t size;
  int32_t node;      /* -1 is unknown */
  const char* level; /* null is unknown */
  uint64_t samples;
  uint64_t reads; /* an atomic is both of these, and where the source cannot tell, neither */
  uint64_t writes;
  uint64_t timed; /* the samples that have a latency */
  uint64_t latency_sum;
} addrtop_accesses;

/* From near to far, then by node. */
ADDRTOP_API addrtop_status addrtop_result_accesses(addrtop_result* result,
                                                   addrtop_accesses* accesses, size_t capacity,
                                                   size_t* count);

/* The samples of one event that agree in all the options' keys. */
typedef struct addrtop_row {
  uint32_t size;
  uint32_t event;
  uint64_t samples;
  uint64_t weight;      /* the sum of their periods */
  uint64_t latency_sum; /* these four are 0 if no sample has a latency */
  uint64_t latency_max;
  uint64_t latency_p50;
  uint64_t latency_p99;
} addrtop_row;

/* The heaviest first. */
ADDRTOP_API addrtop_status addrtop_result_rows(addrtop_result* result, addrtop_row* rows,
                                               size_t capacity, size_t* count);

/* Flags of a key's value. With neither, it is unknown. */
enum { ADDRTOP_KEY_IS_NUMBER = 1 << 0, ADDRTOP_KEY_IS_TEXT = 1 << 1 };

typedef struct addrtop_key {
  uint32_t size;
  uint32_t flags;
  uint64_t number;
  const char* text; /* never null */
} addrtop_key;

/* `name` is one of the keys, or "pid" where one of them is an address. */
ADDRTOP_API addrtop_status addrtop_result_key(addrtop_result* result, size_t row, const char* name,
                                              addrtop_key* key);

/* The samples of one event in each bin. */
ADDRTOP_API addrtop_status addrtop_result_bins(addrtop_result* result, uint32_t event,
                                               uint64_t* bins, size_t capacity, size_t* count);

/* Tables for people, with every warning. Their layout may change. */
ADDRTOP_API addrtop_status addrtop_result_text(addrtop_result* result, const char** text);

#endif
