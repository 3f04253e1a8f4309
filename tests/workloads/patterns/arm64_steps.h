#pragma once

#include <sys/user.h>

#include <algorithm>
#include <string>
#include <vector>

#include "arm64_text.h"
#include "bpf/recipe.h"
#include "model/integers.h"

// What the stepper must know of arm64.
namespace steps {

using addrtop::u64;
using Registers = user_regs_struct;

constexpr const char* objdump_flags = "-m aarch64";

inline u64 ip_of(const Registers& registers) { return registers.pc; }
inline bool is_jump(const std::string& text) {
  return known::Arm64Text(text).is_any_of({"b.", "cbz", "cbnz", "tbz", "tbnz"});
}

// A system call could wait for ever.
inline bool may_wait(const std::string& text, const Registers& /*registers*/) {
  return text.starts_with("svc");
}

inline known::Arm64Registers general_registers(const Registers& registers) {
  known::Arm64Registers general{};
  *std::ranges::copy(registers.regs, general.begin()).out = registers.sp;
  return general;
}

inline void describe(const Registers& registers, at_machine& machine) {
  std::ranges::copy(general_registers(registers), machine.registers);
}

// The addresses that the instruction is about to access.
inline std::vector<u64> accesses_of(const std::string& text, const Registers& registers) {
  const auto address = known::Arm64Text(text).address(general_registers(registers));
  return address ? std::vector<u64>{*address} : std::vector<u64>{};
}

}  // namespace steps
