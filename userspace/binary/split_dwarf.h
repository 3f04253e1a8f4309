#pragma once

#include <array>
#include <unordered_map>

#include "binary/dwarf_image.h"

namespace addrtop {

// The entries that -gsplit-dwarf leaves outside a binary, in .dwo files or in their .dwp package.
class SplitDwarf {
 public:
  // `file` has the skeletons of the units, and must outlive this. `paths` are those of the binary
  // and of its debug file, beside which to look, and `pid` had the binary mapped.
  SplitDwarf(const ElfFile& file, std::vector<std::string> paths, u32 pid);

  // The unit with a skeleton's entries; any other unit as it is, and so a skeleton without them.
  Dwarf_Die tree_of(Dwarf_Die unit);
  void forget_units() { units_.clear(); }
  // What could not be read so far, if anything.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  class SkeletonCopy;
  class Unit;
  struct Package {
    std::optional<ElfFile> file;
    std::optional<DwarfSections> sections;
    bool was_used = false;
  };

  std::optional<ElfFile> open(const std::string& path, bool is_in_process) const;
  std::optional<ElfFile> within_ration(std::optional<ElfFile> file) const;
  void find_packages();
  std::shared_ptr<Unit> from_package(Dwarf_Die skeleton, Package& package);
  std::shared_ptr<Unit> from_own_file(Dwarf_Die skeleton, std::string_view name);
  std::shared_ptr<Unit> join(Dwarf_Die skeleton, std::span<const NamedSection> parts) const;

  const ElfFile& file_;
  std::vector<std::string> paths_;
  u32 pid_;
  bool has_looked_for_packages_ = false;
  // A kept copy, then the one beside the binary, which after a rebuild has only the unchanged
  // units.
  std::array<Package, 2> packages_;
  std::unordered_map<const void*, std::shared_ptr<Unit>> units_;  // by skeleton; null if not found
  std::string problem_;
};

}  // namespace addrtop
