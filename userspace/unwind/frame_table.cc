#include "unwind/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>

#include "unwind/arm64_vdso.h"

namespace addrtop::unwind {
namespace {

Expression expression_of(const Dwarf_Op* operations, std::size_t count) {
  Expression expression;
  for (const Dwarf_Op& each : std::span(operations, count))
    expression.push_back({each.atom, each.number, each.number2});
  return expression;
}

// Where a register is saved, from the frame's address, if that is all that its rule says.
std::optional<__s64> place_of(const FrameRule& rule, unsigned number) {
  const auto saved = std::ranges::find(rule.saved, number, &FrameRule::Saved::number);
  if (saved == rule.saved.end() || saved->is_value || saved->where.size() != 2 ||
      saved->where[0].code != DW_OP_call_frame_cfa || saved->where[1].code != DW_OP_plus_uconst)
    return {};
  return static_cast<__s64>(saved->where[1].first);
}

// On x86-64 a function may save the register only to use it for something else. On arm64 the tables
// mostly go by the stack pointer, and the ABI has a saved pair linked.
std::optional<__s64> link_offset_of(const FrameRule& rule, const Architecture& architecture) {
  const unsigned frame_pointer = architecture.frame_pointer;
  const auto link = place_of(rule, frame_pointer);
  if (!link || place_of(rule, rule.return_register) != *link + 8) return {};
  if (architecture.machine != EM_X86_64) return link;
  const Expression& frame = rule.frame_address;
  const bool goes_by_it = frame.size() == 1 && frame[0].code == DW_OP_bregx &&
                          frame[0].first == frame_pointer &&
                          frame[0].second + static_cast<u64>(*link) == 0;
  return goes_by_it ? link : std::nullopt;
}

// Whether Go has yet to set rbp at this x86 instruction, or has put the caller's back.
bool is_around_go_frame(std::span<const u8> code) {
  using Start = std::array<u8, 3>;
  constexpr std::array starts{
      Start{0x48, 0x89, 0x6c}, Start{0x48, 0x89, 0xac},   // mov [rsp+N],rbp
      Start{0x48, 0x89, 0x2c}, Start{0x48, 0x8d, 0x2c},   // with an N of 0
      Start{0x48, 0x8d, 0x6c}, Start{0x48, 0x8d, 0xac},   // lea rbp,[rsp+N]
      Start{0x48, 0x83, 0xc4}, Start{0x48, 0x81, 0xc4},   // add rsp,N
      Start{0x48, 0x83, 0xec}, Start{0x48, 0x89, 0xe5}};  // sub; mov rbp,rsp
  return std::ranges::any_of(
      starts, [code](const Start& start) { return std::ranges::equal(start, code); });
}

std::optional<FrameRule> read_rule(Dwarf_Frame* frame, const Architecture& architecture) {
  if (frame == nullptr) return {};
  FrameRule rule;
  rule.return_register =
      static_cast<unsigned>(dwarf_frame_info(frame, nullptr, nullptr, &rule.is_signal_frame));
  Dwarf_Op* operations = nullptr;
  std::size_t count = 0;
  if (rule.return_register >= architecture.perf_numbers.size() ||
      dwarf_frame_cfa(frame, &operations, &count) != 0) {
    return {};
  }
  rule.frame_address = expression_of(operations, count);

  for (unsigned number = 0; number < architecture.perf_numbers.size(); ++number) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(frame, static_cast<int>(number), room.data(), &operations, &count) !=
        0)
      return {};
    if (count == 0) {
      // With a pointer, that stands for "undefined", and without one for "unchanged".
      if (number == rule.return_register) rule.is_outermost = operations != nullptr;
      continue;
    }
    const bool is_computed = operations[count - 1].atom == DW_OP_stack_value;
    rule.saved.push_back({number, expression_of(operations, is_computed ? count - 1 : count),
                          is_computed || operations[0].atom == DW_OP_regx});
  }
  rule.link_offset = link_offset_of(rule, architecture);
  return rule;
}

}  // namespace

// Go's own table survives stripping, and knows where stacks begin and are switched.
FrameRule FrameTable::go_rule(const GoFunctions::Frame& frame, u64 address) const {
  constexpr unsigned arm_link_register = 30;
  const bool is_x86 = architecture_.machine == EM_X86_64;
  FrameRule rule;
  rule.is_outermost = frame.is_outermost;
  rule.return_register = is_x86 ? architecture_.pc : arm_link_register;
  if (frame.switches_stacks) return rule;
  const auto save = [&rule](unsigned number, __s64 offset) {
    rule.saved.push_back(
        {number,
         {{DW_OP_call_frame_cfa, 0, 0}, {DW_OP_plus_uconst, static_cast<u64>(offset), 0}},
         false});
  };
  rule.frame_address = {{DW_OP_bregx, architecture_.sp, u64{frame.size} + (is_x86 ? 8U : 0U)}};
  const __s64 return_place = is_x86 ? -8 : -__s64{frame.size};
  if (return_place != 0) save(rule.return_register, return_place);
  if (frame.size != 0 && !(is_x86 && is_around_go_frame(binary_.read_code(address, 3)))) {
    rule.link_offset = return_place - 8;
    save(architecture_.frame_pointer, return_place - 8);
  }
  return rule;
}

const FrameRule* FrameTable::rule_at(u64 file_offset) {
  const auto [entry, is_new] = rules_.try_emplace(file_offset);
  if (const auto address = is_new ? binary_.address_of(file_offset) : std::nullopt) {
    const auto go_frame = binary_.go_functions().frame_at(*address);
    entry->second = go_frame ? go_rule(*go_frame, *address)
                             : read_rule(binary_.unwind_row_at(*address).get(), architecture_);
    if (!entry->second && is_vdso_ && architecture_.machine == EM_AARCH64)
      entry->second = arm64_vdso_rule(binary_, *address);
  }
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace addrtop::unwind
