/* What all parts of libaddrtop share: errors, targets, and these rules.
 *
 * - Any thread may call any function, also on a handle that others use, until it is destroyed.
 * - A handle belongs to the process that made it. After fork, the child may only destroy it.
 * - Zero a struct that begins with `size`, and set that to its sizeof. In an array, the first
 *   element's is enough. Later versions add members only at the end.
 */
#ifndef ADDRTOP_BASE_H
#define ADDRTOP_BASE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define ADDRTOP_API extern "C" __attribute__((visibility("default")))
#else
#define ADDRTOP_API extern __attribute__((visibility("default")))
#endif

/* Later versions may return codes that are not listed here. */
typedef int32_t addrtop_status;
enum {
  ADDRTOP_OK = 0,
  ADDRTOP_ERROR_FAILED = 1,        /* none of the others */
  ADDRTOP_ERROR_ARGUMENT = 2,      /* a null pointer, a wrong size, a value that has no meaning */
  ADDRTOP_ERROR_ORDER = 3,         /* such as a read before the start */
  ADDRTOP_ERROR_UNKNOWN_EVENT = 4, /* no event has that name here, or it is written wrongly */
  ADDRTOP_ERROR_UNAVAILABLE = 5,   /* the name is good, but this host lacks the means */
  ADDRTOP_ERROR_PERMISSION = 6,
  ADDRTOP_ERROR_CONFLICT = 7,  /* the hardware cannot do this beside what it does already */
  ADDRTOP_ERROR_NOT_FOUND = 8, /* no such thread, process, member or index */
  ADDRTOP_ERROR_MEMORY = 9,
  ADDRTOP_ERROR_FORKED = 10 /* the handle was made before a fork, by the parent */
};

/* A few fixed words for the code. */
ADDRTOP_API const char* addrtop_status_text(addrtop_status status);
/* The cause of this thread's latest error, and its fix. Valid until the thread's next error. */
ADDRTOP_API const char* addrtop_last_error(void);

/* Of the library that is loaded, as in "1.2.3". */
ADDRTOP_API const char* addrtop_version(void);

enum {
  /* These threads alone. No ids: the calling thread. */
  ADDRTOP_TARGET_THREADS = 0,
  /* These processes, with their present and future threads and children. No ids: this process. */
  ADDRTOP_TARGET_PROCESSES = 1,
  /* Everything that runs on these CPUs. No ids: the whole system. */
  ADDRTOP_TARGET_CPUS = 2
};

/* Who is measured. Where a pointer to one is null, it is the calling thread. */
typedef struct addrtop_target {
  uint32_t size;
  uint32_t kind;
  const uint32_t* ids; /* copied by the call that takes the target */
  size_t id_count;
} addrtop_target;

#endif
