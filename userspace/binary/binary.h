#pragma once

#include <functional>

#include "binary/debug_info.h"
#include "binary/go_functions.h"

namespace addrtop {

// One build of a program or library: its bytes, its unwind tables and its DWARF. Each table is read
// when it is first needed. Addresses are the file's own. It is for one thread.
class Binary {
 public:
  using FindDebugFile = std::function<std::optional<ElfFile>(const ElfFile&)>;
  using UnwindRow = std::unique_ptr<Dwarf_Frame, void (*)(void*)>;

  // `find_debug_file` is called at most once, when the file itself lacks a table.
  explicit Binary(ElfFile file, FindDebugFile find_debug_file = {});
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;

  [[nodiscard]] const ElfFile& file() const { return file_; }
  // The segments that are loaded into a process.
  [[nodiscard]] std::span<const GElf_Phdr> segments() const { return segments_; }
  [[nodiscard]] std::optional<u64> address_of(u64 file_offset) const;
  // The file offset of an address in an executable segment.
  [[nodiscard]] std::optional<u64> offset_of_code(u64 address) const;
  // A copy of the code at `address`, which is shorter than `size` where the file ends.
  [[nodiscard]] std::vector<u8> read_code(u64 address, std::size_t size) const;

  // The function around an address by .eh_frame, which stripping leaves in place.
  std::optional<Bounds> unwound_function_at(u64 address);
  // The function around an address by .eh_frame, or else by the file's own symbols or Go's table.
  std::optional<Bounds> function_at(u64 address);
  // Empty unless it is a Go program.
  const GoFunctions& go_functions();
  // The bytes that the bounds of its functions take so far.
  [[nodiscard]] std::size_t memory_used() const;

  // How to unwind at an address, from .eh_frame or else .debug_frame. Null if neither tells.
  UnwindRow unwind_row_at(u64 address);

  // The file or its debug file, whichever has the whole symbol table. Null if it was stripped.
  const ElfFile* file_with_symbols() { return file_with(&ElfFile::has_symbols); }
  // Null without DWARF that can be read. `pid` had the binary mapped.
  const DebugInfo* debug_info(u32 pid);
  // For a reader that opens and closes the DWARF itself, or wants to know why it cannot be read.
  DebugInfo* unopened_debug_info(u32 pid);
  // Frees the bounds and the unwind tables, which are read again when they are needed.
  void drop_tables();

 private:
  using BoundsTable = std::optional<std::vector<Bounds>>;

  std::optional<Bounds> look_up(BoundsTable& table, std::vector<Bounds> (*read)(const ElfFile&),
                                u64 address);
  const ElfFile* file_with(bool (ElfFile::*has_it)() const);
  Dwarf_CFI* debug_frame();

  ElfFile file_;
  std::vector<GElf_Phdr> segments_ = file_.segments(PT_LOAD);
  FindDebugFile find_debug_file_;  // empty once it was called
  std::optional<ElfFile> debug_file_;
  // Each of the tables below has no value until it was looked for.
  BoundsTable unwound_functions_;
  BoundsTable named_functions_;
  std::optional<GoFunctions> go_functions_;
  std::optional<std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)>> eh_frame_;
  std::optional<DwarfSections> debug_frame_section_;
  std::optional<DwarfImage> debug_frame_;
  std::optional<std::unique_ptr<DebugInfo>> debug_info_;
};

}  // namespace addrtop
