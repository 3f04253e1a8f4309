#pragma once

#include <unistd.h>

#include <cstdio>

// A line of tab-separated values: where an access went, and the names that it must get.
inline void tell(const volatile void* address, const char* object, const char* field,
                 const char* function, int line) {
  dprintf(STDOUT_FILENO, "%d\t%p\t%s\t%s\t%s\t%d\n", getpid(), const_cast<const void*>(address),
          object, field, function, line);
}
