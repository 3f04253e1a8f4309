#pragma once

#include <sys/user.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "bpf/recipe.h"
#include "model/integers.h"

// What the stepper must know of x86-64.
namespace steps {

using addrtop::u64;
using Registers = user_regs_struct;

constexpr const char* objdump_flags = "-m i386:x86-64 -M intel";

inline u64 ip_of(const Registers& registers) { return registers.rip; }
inline bool is_jump(const std::string& text) { return text.starts_with('j'); }

// A system call could wait for ever, and so could one that the kernel is to restart.
inline bool may_wait(const std::string& text, const Registers& r) {
  return text.starts_with("syscall") || (r.orig_rax >> 63 == 0 && r.rax >> 63 != 0);
}

inline void describe(const Registers& r, at_machine& machine) {
  std::ranges::copy(std::array{r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.rsp},
                    machine.registers);
  std::ranges::copy(std::array{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15},
                    &machine.registers[16]);
  machine.registers[AT_REGISTER_FS] = r.fs_base;
  machine.conditions = at_x86_conditions(r.eflags, r.rcx);
}

// Of a term such as "rbx", "r8d*4" or "0x10". Clears bits of `mask` for a 32-bit register.
inline u64 value_of_term(const std::string& term, const Registers& r, u64& mask) {
  if (term.starts_with("0x")) return std::stoul(term, nullptr, 16);
  const std::size_t star = term.find('*');
  std::string name = term.substr(0, star);
  if (name[0] == 'e' || name.back() == 'd') {
    mask = 0xffffffff;
    if (name[0] != 'e') name.pop_back();
    name[0] = 'r';
  }
  const std::map<std::string, u64> values{
      {"rax", r.rax}, {"rbx", r.rbx}, {"rcx", r.rcx}, {"rdx", r.rdx},
      {"rsi", r.rsi}, {"rdi", r.rdi}, {"rbp", r.rbp}, {"rsp", r.rsp},
      {"r8", r.r8},   {"r9", r.r9},   {"r10", r.r10}, {"r11", r.r11},
      {"r12", r.r12}, {"r13", r.r13}, {"r14", r.r14}, {"r15", r.r15}};
  const auto found = values.find(name);
  if (found == values.end()) return 0;
  return found->second * (star == std::string::npos ? 1 : std::stoul(term.substr(star + 1)));
}

inline u64 value_of_sum(const std::string& sum, const Registers& registers) {
  u64 total = 0;
  u64 mask = ~u64{0};
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = sum.find_first_of("+-", start);
    const u64 value = value_of_term(sum.substr(start, end - start), registers, mask);
    total += start != 0 && sum[start - 1] == '-' ? -value : value;
  }
  return total & mask;
}

// The addresses that the instruction is about to access.
inline std::vector<u64> accesses_of(const std::string& text, Registers registers) {
  const auto has = [&text](const char* part) { return text.find(part) != std::string::npos; };
  if (text.starts_with("lea ") || has("nop") || (text.starts_with("rep") && registers.rcx == 0))
    return {};
  if (text.starts_with("leave")) return {registers.rbp};
  std::vector<u64> found;
  if (text.starts_with("push")) found.push_back(registers.rsp - 8);
  if (text.starts_with("pop ")) found.push_back(std::exchange(registers.rsp, registers.rsp + 8));
  const u64 segment = has("fs:") ? registers.fs_base : 0;
  if (has("[rip")) {
    found.push_back(std::stoul(text.substr(text.find('#') + 1), nullptr, 16));
  } else if (has("s:0x")) {
    found.push_back(segment + std::stoul(text.substr(text.find("s:0x") + 2), nullptr, 16));
  } else {
    for (std::size_t open = 0; (open = text.find('[', open + 1)) != std::string::npos;) {
      const std::string sum = text.substr(open + 1, text.find(']', open) - open - 1);
      found.push_back(segment + value_of_sum(sum, registers));
    }
  }
  return found;
}

}  // namespace steps
