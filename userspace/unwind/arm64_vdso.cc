#include "unwind/arm64_vdso.h"

#include <dwarf.h>

#include <algorithm>
#include <cstring>

namespace addrtop::unwind {
namespace {

constexpr unsigned link_register = 30;

std::vector<u32> instructions_at(const Binary& vdso, u64 address, u64 size) {
  const std::vector<u8> bytes = vdso.read_code(address, size);
  std::vector<u32> words(bytes.size() / sizeof(u32));
  if (!words.empty()) std::memcpy(words.data(), bytes.data(), words.size() * sizeof(u32));
  return words;
}

// A handler returns to "mov x8, #139; svc #0", and a return address is looked up one byte early.
bool is_at_signal_return(const Binary& vdso, u64 address) {
  constexpr std::array<u32, 2> trampoline{0xd2801168, 0xd4000001};
  const std::vector<u32> around = instructions_at(vdso, address / 4 * 4 - 4, 16);
  return std::search(around.begin(), around.end(), trampoline.begin(), trampoline.end()) !=
         around.end();
}

// The stack pointer is at a struct rt_sigframe, which has x0 to x30, sp and pc in a row.
FrameRule signal_return_rule() {
  constexpr u64 first_register = 312;
  FrameRule rule;
  rule.frame_address = {{DW_OP_bregx, arm64_architecture.sp, 0}};
  rule.return_register = arm64_architecture.pc;
  rule.is_signal_frame = true;
  for (unsigned number = 0; number <= arm64_architecture.pc; ++number) {
    rule.saved.push_back(
        {number,
         {{DW_OP_bregx, arm64_architecture.sp, first_register + number * sizeof(u64)}},
         false});
  }
  return rule;
}

// Whether the instruction is a call, or may move the stack pointer.
bool needs_frame(u32 word) {
  const bool calls = word >> 26 == 0b100101 || (word & 0xfffffc1f) == 0xd63f0000;
  const bool adds_to_sp = (word & 0x3f00001f) == 0x1100001f || (word & 0x3fe0001f) == 0x0b20001f;
  const bool accesses_stack = (word & 0x0a0003e0) == 0x080003e0;
  return calls || adds_to_sp || accesses_stack;
}

}  // namespace

std::optional<FrameRule> arm64_vdso_rule(Binary& vdso, u64 address) {
  if (is_at_signal_return(vdso, address)) return signal_return_rule();
  const auto function = vdso.function_at(address);
  if (!function ||
      std::ranges::any_of(instructions_at(vdso, function->start, function->size), needs_frame))
    return {};
  FrameRule leaf;
  leaf.frame_address = {{DW_OP_bregx, arm64_architecture.sp, 0}};
  leaf.return_register = link_register;
  return leaf;
}

}  // namespace addrtop::unwind
