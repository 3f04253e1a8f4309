#include "unwind/frame_table.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstdlib>

namespace addrtop::unwind {
namespace {

Expression expression_of(const Dwarf_Op* operations, std::size_t count) {
  Expression expression;
  for (const Dwarf_Op& each : std::span(operations, count))
    expression.push_back({each.atom, each.number, each.number2});
  return expression;
}

std::optional<FrameRule> read_rule(Dwarf_CFI* table, u64 address,
                                   const Architecture& architecture) {
  Dwarf_Frame* frame = nullptr;
  if (table == nullptr || dwarf_cfi_addrframe(table, address, &frame) != 0) return {};
  const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);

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

bool is_made_for(const Architecture& architecture, const ElfFile& file) {
  const Elf64_Ehdr* header = elf64_getehdr(file.elf());
  return header != nullptr && header->e_machine == architecture.machine;
}

FrameTable::FrameTable(ElfFile file, const Architecture& architecture,
                       std::function<std::optional<ElfFile>(const ElfFile&)> find_debug_file)
    : file_(std::move(file)),
      segments_(file_.segments(PT_LOAD)),
      find_debug_file_(std::move(find_debug_file)),
      architecture_(architecture),
      eh_frame_(dwarf_getcfi_elf(file_.elf()), dwarf_cfi_end),
      debug_info_(nullptr, dwarf_end) {}

const FrameRule* FrameTable::rule_at(u64 file_offset) {
  const auto [entry, is_new] = rules_.try_emplace(file_offset);
  if (is_new) {
    for (const GElf_Phdr& segment : segments_) {
      if (file_offset - segment.p_offset < segment.p_filesz)
        entry->second = find_rule(file_offset - segment.p_offset + segment.p_vaddr);
    }
  }
  return entry->second ? &*entry->second : nullptr;
}

std::optional<FrameRule> FrameTable::find_rule(u64 address) {
  if (auto rule = read_rule(eh_frame_.get(), address, architecture_)) return rule;
  if (!std::exchange(has_sought_debug_info_, true)) open_debug_info();
  return debug_info_ ? read_rule(dwarf_getcfi(debug_info_.get()), address, architecture_)
                     : std::nullopt;
}

// Only where it is of use, since libdw unpacks every debug section.
void FrameTable::open_debug_info() {
  if (!file_.has_dwarf() && find_debug_file_) debug_file_ = find_debug_file_(file_);
  const ElfFile& holder = debug_file_ ? *debug_file_ : file_;
  if (holder.section(".debug_frame") != nullptr)
    debug_info_.reset(dwarf_begin_elf(holder.elf(), DWARF_C_READ, nullptr));
}

}  // namespace addrtop::unwind
