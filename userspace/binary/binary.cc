#include "binary/binary.h"

#include <algorithm>
#include <cstdlib>

namespace addrtop {

Binary::Binary(ElfFile file, FindDebugFile find_debug_file)
    : file_(std::move(file)), find_debug_file_(std::move(find_debug_file)) {}

std::optional<u64> Binary::address_of(u64 file_offset) const {
  for (const GElf_Phdr& segment : segments_) {
    if (file_offset - segment.p_offset < segment.p_filesz)
      return file_offset - segment.p_offset + segment.p_vaddr;
  }
  return {};
}

std::optional<u64> Binary::offset_of_code(u64 address) const {
  for (const GElf_Phdr& segment : segments_) {
    if ((segment.p_flags & PF_X) != 0 && address - segment.p_vaddr < segment.p_filesz)
      return address - segment.p_vaddr + segment.p_offset;
  }
  return {};
}

std::vector<u8> Binary::read_code(u64 address, std::size_t size) const {
  const auto offset = offset_of_code(address);
  if (!offset) return {};
  std::vector<u8> code(size);
  const ssize_t read = ::pread(file_.fd(), code.data(), size, static_cast<off_t>(*offset));
  code.resize(read > 0 ? static_cast<std::size_t>(read) : 0);
  return code;
}

std::optional<Bounds> Binary::look_up(BoundsTable& table,
                                      std::vector<Bounds> (*read)(const ElfFile&), u64 address) {
  if (!table) {
    table = read(file_);
    if (file_.was_rewritten()) table.emplace();
  }
  return bounds_around(*table, address);
}

std::optional<Bounds> Binary::unwound_function_at(u64 address) {
  return look_up(unwound_functions_, bounds_from_eh_frame, address);
}

std::optional<Bounds> Binary::function_at(u64 address) {
  auto bounds = unwound_function_at(address);
  if (!bounds) bounds = look_up(named_functions_, bounds_from_symbols, address);
  if (bounds) return bounds;
  const auto function = go_functions().find(address);
  return function ? std::optional(go_functions().bounds_of(*function)) : std::nullopt;
}

const GoFunctions& Binary::go_functions() {
  return go_functions_ ? *go_functions_ : go_functions_.emplace(file_);
}

std::size_t Binary::memory_used() const {
  const auto count = [](const BoundsTable& table) { return table ? table->size() : 0; };
  return (count(unwound_functions_) + count(named_functions_)) * sizeof(Bounds) +
         (go_functions_ ? go_functions_->memory_used() : 0);
}

Binary::UnwindRow Binary::unwind_row_at(u64 address) {
  if (!eh_frame_) eh_frame_.emplace(dwarf_getcfi_elf(file_.elf()), dwarf_cfi_end);
  Dwarf_Frame* row = nullptr;
  const bool is_found = dwarf_cfi_addrframe(eh_frame_->get(), address, &row) == 0 ||
                        dwarf_cfi_addrframe(debug_frame(), address, &row) == 0;
  return {is_found ? row : nullptr, std::free};
}

Dwarf_CFI* Binary::debug_frame() {
  if (!debug_frame_section_) {
    const ElfFile* found = file_with(&ElfFile::has_dwarf);
    const ElfFile& holder = found != nullptr ? *found : debug_file_ ? *debug_file_ : file_;
    debug_frame_section_.emplace(holder, DwarfSections::Kind::frames);
  }
  if (!debug_frame_) debug_frame_.emplace(debug_frame_section_->all(), file_.header());
  return dwarf_getcfi(debug_frame_->dwarf());
}

void Binary::drop_tables() {
  unwound_functions_.reset();
  named_functions_.reset();
  go_functions_.reset();
  eh_frame_.reset();
  debug_frame_.reset();
}

const ElfFile* Binary::file_with(bool (ElfFile::*has_it)() const) {
  if ((file_.*has_it)()) return &file_;
  if (find_debug_file_) {
    debug_file_ = std::exchange(find_debug_file_, {})(file_);
    if (debug_file_ && file_.ration() != nullptr) debug_file_->read_within(*file_.ration());
  }
  return debug_file_ && (*debug_file_.*has_it)() ? &*debug_file_ : nullptr;
}

DebugInfo* Binary::unopened_debug_info(u32 pid) {
  if (!debug_info_) {
    const ElfFile* file = file_with(&ElfFile::has_dwarf);
    debug_info_ = file != nullptr ? std::make_unique<DebugInfo>(*file, file_, pid) : nullptr;
  }
  return debug_info_->get();
}

const DebugInfo* Binary::debug_info(u32 pid) {
  DebugInfo* info = unopened_debug_info(pid);
  return info != nullptr && info->open() ? info : nullptr;
}

}  // namespace addrtop
