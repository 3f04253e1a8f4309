#pragma once

#include <elfutils/libdw.h>

#include "binary/dwarf_sections.h"

// libdw takes nothing but ELF files. These give it sections of our choice.
namespace addrtop {

// An ELF file with just these sections, for the machine of `model`. Those of one name are joined.
std::string elf_image_of(std::span<const NamedSection> sections, const GElf_Ehdr& model);

// libdw's handle on sections, which are not copied and must outlive it.
class DwarfImage {
 public:
  DwarfImage(std::span<const NamedSection> sections, const GElf_Ehdr& model);
  DwarfImage(const DwarfImage&) = delete;
  DwarfImage& operator=(const DwarfImage&) = delete;

  // Null if libdw refuses them.
  [[nodiscard]] Dwarf* dwarf() const { return dwarf_.get(); }

 private:
  std::string headers_;
  ElfFile::Handle elf_{nullptr, elf_end};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
};

}  // namespace addrtop
