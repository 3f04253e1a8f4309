#include "unwind/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

namespace addrtop::unwind {
namespace {

Expression expression_of(const Dwarf_Op* operations, std::size_t count) {
  Expression expression;
  for (const Dwarf_Op& each : std::span(operations, count))
    expression.push_back({each.atom, each.number, each.number2});
  return expression;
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
  return rule;
}

}  // namespace

const FrameRule* FrameTable::rule_at(u64 file_offset) {
  const auto [entry, is_new] = rules_.try_emplace(file_offset);
  if (const auto address = is_new ? binary_.address_of(file_offset) : std::nullopt)
    entry->second = read_rule(binary_.unwind_row_at(*address).get(), architecture_);
  return entry->second ? &*entry->second : nullptr;
}

}  // namespace addrtop::unwind
