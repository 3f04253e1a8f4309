#pragma once

#include <sched.h>

// Binds the calling thread to the first or the second CPU that it may use. On a busy host two
// threads could otherwise stay on one CPU, where they fight over no cache line.
inline void take_own_cpu(bool second) {
  cpu_set_t cpus;
  if (::sched_getaffinity(0, sizeof cpus, &cpus) != 0) return;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &cpus)) continue;
    if (second) {
      second = false;
      continue;
    }
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    ::sched_setaffinity(0, sizeof cpus, &cpus);
    return;
  }
}
