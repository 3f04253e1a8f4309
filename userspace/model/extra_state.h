#pragma once

#include <linux/perf_event.h>

#include "model/integers.h"

namespace addrtop {

// What is known of the user call chains in a file.
enum class StoredChains {
  checked,    // each caller is true by the unwind tables
  unchecked,  // they are as frame pointers gave them, or have yet to be unwound
  unknown,    // an early recording, which may hold either kind
};

// What samples carry only on request, since each costs time in the interrupt.
struct ExtraState {
  bool call_chains = false;
  bool user_stack = false;          // copied, to unwind the user part of the call chain
  bool rations_user_stack = false;  // only its top is copied while samples come fast
  StoredChains stored_chains = StoredChains::checked;
  bool registers = false;
  bool physical_address = false;
  bool page_size = false;
  bool latencies = false;  // of the instruction, its issue and its translation
  bool transaction = false;
  u64 branches = 0;  // PERF_SAMPLE_BRANCH_* bits; with CALL_STACK they make the call chain

  [[nodiscard]] bool branches_are_calls() const {
    return (branches & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
  }
  [[nodiscard]] bool has_call_chains() const { return call_chains || branches_are_calls(); }
  [[nodiscard]] bool has_branch_stacks() const { return branches != 0 && !branches_are_calls(); }
  // Whether any extra state follows the sample, where a row of counts has no place for it.
  [[nodiscard]] bool needs_single_samples() const {
    return call_chains || registers || physical_address || latencies || transaction ||
           branches != 0;
  }
};

}  // namespace addrtop
