#pragma once

#include "model/integers.h"

namespace addrtop {

// What samples carry only on request, since each costs time in the interrupt.
struct ExtraState {
  bool call_chains = false;
  bool registers = false;
  bool physical_address = false;
  bool page_size = false;
  bool latencies = false;  // of the instruction, its issue and its translation
  bool transaction = false;
  u64 branches = 0;  // PERF_SAMPLE_BRANCH_* bits; with CALL_STACK they make the call chain
};

}  // namespace addrtop
