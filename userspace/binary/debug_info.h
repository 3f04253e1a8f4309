#pragma once

#include <elfutils/libdw.h>

#include <span>

#include "binary/elf_file.h"

namespace addrtop {

// The DWARF of one binary.
class DebugInfo {
 public:
  using Handle = std::unique_ptr<Dwarf, int (*)(Dwarf*)>;

  // Null if the DWARF cannot be read. `file` must outlive it; `pid` had the binary mapped.
  static std::unique_ptr<DebugInfo> open(const ElfFile& file, u32 pid);

  // The compilation units, with their line tables and address ranges. Some hold only types.
  [[nodiscard]] std::span<const Dwarf_Die> units() const { return units_; }
  // The parent of a unit's entries, which with -gsplit-dwarf is in a file of its own.
  [[nodiscard]] Dwarf_Die tree_of(Dwarf_Die unit) const;

 private:
  DebugInfo() = default;
  void add_units(Dwarf* dwarf);

  std::optional<ElfFile> shared_file_;
  Handle shared_{nullptr, dwarf_end};
  Handle dwarf_{nullptr, dwarf_end};
  std::string path_;
  std::vector<Dwarf_Die> units_;
};

}  // namespace addrtop
