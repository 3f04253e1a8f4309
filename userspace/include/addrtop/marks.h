/* Marks: names that a program gives to its phases and to its memory. Any sampler of the program
 * sees them, inside it or outside. Names are copied, and cut after 63 bytes. */
#ifndef ADDRTOP_MARKS_H
#define ADDRTOP_MARKS_H

#include <addrtop/base.h>

/* Flags of a region. */
enum {
  /* It holds for every thread that is in no region of its own, and any thread may end it. */
  ADDRTOP_WHOLE_PROCESS = 1 << 0
};

/* Regions nest, and the innermost one is the key `region` of a sample. */
ADDRTOP_API addrtop_status addrtop_region_begin(const char* name, uint32_t flags);
/* Ends the innermost one that was begun with these flags. */
ADDRTOP_API addrtop_status addrtop_region_end(uint32_t flags);

/* The name becomes the key `object` of these bytes. Ranges that they overlap end. */
ADDRTOP_API addrtop_status addrtop_range_begin(const void* start, size_t length, const char* name);
/* Call it before the memory is freed. */
ADDRTOP_API addrtop_status addrtop_range_end(const void* start);

#endif
