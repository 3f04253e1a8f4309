#pragma once

#include <sys/resource.h>

namespace addrtop {

// Each event of each thread takes a descriptor, and so does each binary in use. For the program,
// after it has forked its command; the library leaves its host's limits alone.
inline void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace addrtop
