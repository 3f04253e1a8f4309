/* Timers, and the host's CPUs, caches and NUMA nodes. An id of -1 or a size of 0 is unknown.
 *
 * A list function sets `*count` to the number that there are, and fills as many as fit. Its array
 * may be null if `capacity` is 0.
 */
#ifndef ADDRTOP_HOST_H
#define ADDRTOP_HOST_H

#include <addrtop/base.h>

/* Real time from an arbitrary start: CLOCK_MONOTONIC. */
ADDRTOP_API uint64_t addrtop_real_ns(void);
/* Virtual time: how long the calling thread, or all of its process, has run on a CPU. */
ADDRTOP_API uint64_t addrtop_thread_ns(void);
ADDRTOP_API uint64_t addrtop_process_ns(void);

typedef struct addrtop_host {
  uint32_t size;
  uint32_t cpus; /* online */
  uint32_t cores;
  uint32_t packages;
  uint32_t nodes;
  uint32_t page_bytes;
  uint64_t nominal_khz;
  char vendor[32]; /* as in /proc/cpuinfo; empty where that has none */
  char model[96];
} addrtop_host;

ADDRTOP_API addrtop_status addrtop_describe_host(addrtop_host* host);

typedef struct addrtop_cpu {
  uint32_t size;
  uint32_t number;
  int32_t core; /* the lowest number among the CPUs of its core */
  int32_t package;
  int32_t node;
} addrtop_cpu;

/* Those that are online. */
ADDRTOP_API addrtop_status addrtop_list_cpus(addrtop_cpu* cpus, size_t capacity, size_t* count);

enum { ADDRTOP_CACHE_DATA = 1 << 0, ADDRTOP_CACHE_INSTRUCTIONS = 1 << 1 };

typedef struct addrtop_cache {
  uint32_t size;
  uint32_t holds; /* ADDRTOP_CACHE_DATA, ADDRTOP_CACHE_INSTRUCTIONS or both */
  uint32_t level;
  uint32_t line_bytes;
  uint32_t ways;
  uint32_t sharing_cpus;
  uint64_t bytes;
} addrtop_cache;

/* Those that one CPU uses, from the nearest on. */
ADDRTOP_API addrtop_status addrtop_list_caches(uint32_t cpu, addrtop_cache* caches, size_t capacity,
                                               size_t* count);

typedef struct addrtop_node {
  uint32_t size;
  uint32_t number;
  uint64_t bytes;
  uint64_t free_bytes;
} addrtop_node;

/* None on a kernel without NUMA. */
ADDRTOP_API addrtop_status addrtop_list_nodes(addrtop_node* nodes, size_t capacity, size_t* count);
/* As the firmware rates it: 10 within a node, and more beyond. */
ADDRTOP_API addrtop_status addrtop_node_distance(uint32_t from, uint32_t to, uint32_t* distance);
/* Where a page of this process is now. ADDRTOP_ERROR_NOT_FOUND if it has no memory of its own. */
ADDRTOP_API addrtop_status addrtop_node_of_address(const void* address, uint32_t* node);

#endif
