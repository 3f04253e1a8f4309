#pragma once

#include <linux/perf_event.h>

#include <string>

#include "model/integers.h"

namespace addrtop {

// What is known of the user call chains in a file.
enum class StoredChains {
  checked,    // each caller is true by the unwind tables
  unchecked,  // they are as frame pointers gave them, or have yet to be unwound
  unknown,    // an early recording, which may hold either kind
};

// What must still be done to make the branches of each sample its lead-up.
enum class LeadUpWork {
  none,
  shorten,  // they are a longer lead-up
  align,    // they are the CPU's stack of branches, which may run on past the sampled instruction
  decode,   // the sample has a piece of Intel PT in their place
};

// How an Intel PT was written.
struct PtSetup {
  u64 config = 0;              // of its event
  std::string cpu_identity{};  // as in "GenuineIntel,6,85,4", which tells the CPU's errata
  // These turn the packets between two timestamps into time, and are 0 where unknown.
  u32 tsc_ticks = 0;
  u32 per_crystal_ticks = 0;
  u8 nominal_ratio = 0;

  [[nodiscard]] bool compresses_returns() const { return (config & u64{1} << 11) == 0; }
  // Without bit 0 the driver sets the bit for branches itself.
  [[nodiscard]] bool has_branches() const {
    return (config & 1) == 0 || (config & u64{1} << 13) != 0;
  }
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
  u64 lead_up = 0;   // if not 0, a sample's branches are at most so many, and lead to its ip
  LeadUpWork lead_up_work = LeadUpWork::none;
  PtSetup sampled_trace{};   // for LeadUpWork::decode
  bool is_of_trace = false;  // each sample is one taken branch of a processor trace

  static constexpr u64 longest_lead_up = 128;

  [[nodiscard]] bool branches_are_calls() const {
    return (branches & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
  }
  [[nodiscard]] bool has_call_chains() const { return call_chains || branches_are_calls(); }
  [[nodiscard]] bool has_branch_stacks() const { return branches != 0 && !branches_are_calls(); }
  // Whether any extra state follows the sample, where a row of counts has no place for it.
  [[nodiscard]] bool needs_single_samples() const {
    return call_chains || registers || physical_address || latencies || transaction ||
           branches != 0 || lead_up != 0;
  }
};

}  // namespace addrtop
