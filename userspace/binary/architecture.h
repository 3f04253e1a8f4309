#pragma once

#include <elf.h>

#include <array>
#include <span>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// What a machine's registers are for. They go by their DWARF numbers here.
struct Architecture {
  u16 machine;  // as in an ELF header
  std::span<const u8> perf_numbers;
  unsigned sp;
  unsigned pc;
  unsigned frame_pointer;
  u64 kept_by_calls;  // a bit for each register
  u64 address_mask;   // a return address may be signed in its upper bits
};

constexpr std::size_t max_registers = 33;

inline constexpr auto x86_perf_numbers =
    std::to_array<u8>({0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8});
inline constexpr Architecture x86_architecture{EM_X86_64, x86_perf_numbers, 7,      16,
                                               6,         0xf048,           ~u64{0}};

inline constexpr auto arm_perf_numbers = [] {
  std::array<u8, max_registers> numbers{};
  for (std::size_t number = 0; number < numbers.size(); ++number)
    numbers.at(number) = static_cast<u8>(number);
  return numbers;
}();
inline constexpr Architecture arm64_architecture{EM_AARCH64, arm_perf_numbers, 31,           32,
                                                 29,         0x3ff80000,       ~u64{0} >> 16};

#if defined(__aarch64__)
inline constexpr const Architecture& own_architecture = arm64_architecture;
#else
inline constexpr const Architecture& own_architecture = x86_architecture;
#endif

// The architecture with the name that uname gives; null for one that cannot be unwound.
inline const Architecture* architecture_named(std::string_view name) {
  if (name == "x86_64") return &x86_architecture;
  return name == "aarch64" ? &arm64_architecture : nullptr;
}

}  // namespace addrtop
