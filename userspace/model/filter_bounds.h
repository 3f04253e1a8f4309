#pragma once

#include <optional>

#include "model/integers.h"

namespace addrtop {

// What holds for every sample that a filter keeps, and so what hardware may drop beforehand.
// The defaults are those of no filter.
struct FilterBounds {
  std::optional<u64> least_latency{};  // if set, a kept sample has a latency, and at least this one
  bool tests_latency = false;          // true also for a test with no bound: `latency < 20`
  u64 ops = ~u64{0};                   // bit N: a sample whose `op` is N may be kept
  u64 levels = ~u64{0};                // likewise for `level`; in both, bit 0 is "unknown"
  bool needs_tlb_miss = false;
  // The two modes speak of samples with an ip, as those of hardware are.
  bool allows_user = true;
  bool allows_kernel = true;

  // `op` is the whole value: AT_OP_LOAD | AT_OP_STORE asks about atomics.
  [[nodiscard]] bool allows_op(u32 op) const { return ((ops >> op) & 1) != 0; }
};

}  // namespace addrtop
