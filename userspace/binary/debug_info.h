#pragma once

#include "binary/split_dwarf.h"

namespace addrtop {

// The DWARF of one binary.
class DebugInfo {
 public:
  // `file` is `binary` or its debug file, and must outlive this. `pid` had the binary mapped.
  DebugInfo(const ElfFile& file, const ElfFile& binary, u32 pid);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;

  // Unpacks until the file's ration has no more time, and says whether that is over.
  bool unpack_some();
  // Unpacks the rest and lists the units. False if the DWARF cannot be read.
  bool open();
  // Frees all that libdw has made, with every entry. The sections stay unpacked for open().
  void close();
  // Which form of DWARF could not be read so far, and what to do about it; empty if none.
  [[nodiscard]] const std::string& problem() const {
    return problem_.empty() ? split_.problem() : problem_;
  }
  [[nodiscard]] Ration* ration() const { return file_.ration(); }
  [[nodiscard]] bool was_rewritten() const {
    return file_.was_rewritten() || (shared_file_ && shared_file_->was_rewritten());
  }

  // The compilation units, with their line tables and address ranges. Some hold only types.
  [[nodiscard]] std::span<const Dwarf_Die> units() const { return units_; }
  // The parent of a unit's entries, which with -gsplit-dwarf is in a file of its own.
  [[nodiscard]] Dwarf_Die tree_of(Dwarf_Die unit) const { return split_.tree_of(unit); }
  // Throws if the ration has no room for the tables to grow further.
  void check_room() const;

 private:
  friend class PassingUnit;

  bool open(DwarfSections& sections, std::optional<DwarfImage>& image);
  void add_units(Dwarf* dwarf);

  const ElfFile& file_;
  mutable DwarfSections sections_;
  std::optional<ElfFile> shared_file_;
  mutable std::optional<DwarfSections> shared_sections_;
  std::optional<DwarfImage> shared_;
  std::optional<DwarfImage> own_;
  mutable SplitDwarf split_;
  std::vector<Dwarf_Die> units_;
  std::string problem_;
};

}  // namespace addrtop
