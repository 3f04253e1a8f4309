#pragma once

#include <optional>

#include "bpf/spe.h"
#include "model/extra_state.h"

namespace addrtop::spe {

// What is known of a stretch of AUX data from outside it.
struct Chunk {
  std::optional<u32> cpu{};
  // The pid and the tid are set only where every record is of that one thread.
  std::optional<u32> pid{};
  std::optional<u32> tid{};
  u16 event = 0;
  u64 period = 0;  // 0 is unknown
  u64 midr = 0;    // the core's identity; 0 is unknown
  at_spe_clock clock{};
  u64 position = 0;  // of the first byte in the AUX buffer
  // Context packets hold tids of the initial pid namespace, which are of no use in another.
  bool trusts_context = true;
};

inline at_spe_origin origin_of(const Chunk& chunk, const ExtraState& extra) {
  return {.clock = chunk.clock,
          .period = chunk.period,
          .task = {chunk.pid.value_or(AT_SPE_NOBODY), chunk.tid.value_or(AT_SPE_NOBODY)},
          .cpu = chunk.cpu.value_or(AT_SPE_NOBODY),
          .core = at_spe_core_of(chunk.midr),
          .event = chunk.event,
          .trusts_context = chunk.trusts_context,
          .wants_physical_address = extra.physical_address,
          .wants_latencies = extra.latencies};
}

}  // namespace addrtop::spe
