#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <string>

#include "vm/module/emulated_op.h"
#include "workloads/known.h"

// What `operations` has the emulated PMU execute.
namespace known {

struct Level {
  const char* name;
  std::uint32_t least_latency;
  std::uint64_t data_src;
  std::uint16_t spe_source;  // on a Neoverse N1
};

inline const Level& level_for(std::uint32_t latency) {
  static const std::array<Level, 4> levels{{
      {"RAM", 300, PERF_MEM_S(LVL, LOC_RAM) | PERF_MEM_S(LVLNUM, RAM), 0xe},
      {"L3", 100, PERF_MEM_S(LVL, L3) | PERF_MEM_S(LVLNUM, L3), 0xb},
      {"L2", 40, PERF_MEM_S(LVL, L2) | PERF_MEM_S(LVLNUM, L2), 0x8},
      {"L1", 0, PERF_MEM_S(LVL, L1) | PERF_MEM_S(LVLNUM, L1), 0x0},
  }};
  const Level* level = levels.data();
  while (latency < level->least_latency) ++level;
  return *level;
}

inline bool is_kernel(const emulated_op& op) { return op.ip >> 63 != 0; }
inline bool is_access(const emulated_op& op) {
  return op.kind == EMULATED_LOAD || op.kind == EMULATED_STORE;
}

inline emulated_op operation(std::uint64_t index) {
  constexpr std::array kinds{EMULATED_LOAD,  EMULATED_LOAD, EMULATED_STORE,
                             EMULATED_OTHER, EMULATED_LOAD, EMULATED_BRANCH};
  emulated_op op{};
  op.kind = kinds.at(index % kinds.size());
  op.ip = (index % 11 == 10 ? 0xffff'ffff'8100'0000 : 0x40'0000) + 4 * index;
  op.addr = region + 64 * index;
  op.phys_addr = 0x100'0000 + 64 * index;
  // Steps of 5, so that round thresholds are met exactly.
  op.latency = static_cast<std::uint32_t>(10 + index * 7 % 131 * 5);
  op.instruction_latency = static_cast<std::uint16_t>(op.latency + 3);
  op.translation_latency = static_cast<std::uint16_t>(1 + index % 50);
  op.transaction = 1 + index % 7;
  op.data_src = (op.kind == EMULATED_STORE ? PERF_MEM_S(OP, STORE) : PERF_MEM_S(OP, LOAD)) |
                PERF_MEM_S(LVL, HIT) | level_for(op.latency).data_src;
  // Retired, L1 access and TLB access, and an L1 refill where it missed.
  op.spe_events = 0x16 | (op.latency >= 40 ? 0x8 : 0);
  op.spe_source = level_for(op.latency).spe_source;
  op.branch_count = 2;
  op.branches[0] = {0x50'0000 + index % 2, 0x60'0000, 9, index % 4 == 0 ? 1U : 0U};
  op.branches[1] = {0x70'0000, 0x80'0000, 5, 0};
  return op;
}

}  // namespace known
