#pragma once

#include <gelf.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "binary/architecture.h"
#include "binary/ration.h"
#include "rings/unique_fd.h"

namespace addrtop {

// A copy of the kernel's code in this process, which all processes of its word size share.
rings::UniqueFd copy_own_vdso();

// Null if there is no such section, or only its header, as in a separate debug file.
Elf_Scn* section_of(Elf* elf, std::string_view name);
// Empty for a null section.
Bytes bytes_of(Elf_Scn* section);

// An open ELF file. Its sections are read when they are first asked for.
class ElfFile {
 public:
  using Handle = std::unique_ptr<Elf, int (*)(Elf*)>;
  // A mapped file that someone truncates kills its reader. So only a file that would take too much
  // memory to read is mapped, and not even that for a reader which leaves the DWARF alone.
  enum class Access { mapped_if_large, never_mapped };

  // Nothing if `file` is not open, or is no ELF file.
  static std::optional<ElfFile> from(rings::UniqueFd file, Access access = Access::mapped_if_large);
  static std::optional<ElfFile> own_vdso() { return from(copy_own_vdso()); }

  // The file's own handle, which keeps every section that is read through it.
  [[nodiscard]] Elf* elf() const { return elf_.get(); }
  // Another handle, for sections that are needed once and should not stay in memory.
  [[nodiscard]] Handle passing_handle() const;
  // The most bytes of sections that one reader should take in. A mapping costs no memory.
  [[nodiscard]] u64 reading_limit() const { return is_mapped_ || view_ ? ~u64{0} : u64{64} << 20; }
  // From now on the file is read through the ration's pager. Earlier sections are no longer valid.
  void read_within(Ration& ration);
  // Null if the file may take what it needs.
  [[nodiscard]] Ration* ration() const { return ration_; }
  [[nodiscard]] u64 size() const { return size_and_time_.first; }
  [[nodiscard]] int fd() const { return file_.get(); }

  // The file's id in raw bytes: the build id, or a stamp for a file without one.
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] bool has_id(std::string_view id) const;
  // Whether it is the very file of a mapping with that stamp. A stamp of 0 fits any.
  [[nodiscard]] bool has_stamp(u32 stamp) const { return stamp == 0 || stamp == stamp_; }
  // Whether the file was written to since it was opened, so that what was read of it cannot be
  // trusted.
  [[nodiscard]] bool was_rewritten() const;

  [[nodiscard]] GElf_Ehdr header() const;
  [[nodiscard]] bool is_made_for(const Architecture& architecture) const;
  // Whether the file is a program, or a library that stays loaded as long as one.
  [[nodiscard]] bool stays_loaded() const;

  [[nodiscard]] Elf_Scn* section(std::string_view name) const { return section_of(elf(), name); }
  [[nodiscard]] bool has_symbols() const { return section(".symtab") != nullptr; }
  [[nodiscard]] bool has_dwarf() const {
    return section(".debug_info") != nullptr || section(".zdebug_info") != nullptr;
  }
  [[nodiscard]] std::vector<GElf_Phdr> segments(u32 type) const;

 private:
  ElfFile() = default;

  rings::UniqueFd file_;
  bool is_mapped_ = false;
  Ration* ration_ = nullptr;
  Pager::View view_;
  Handle elf_{nullptr, elf_end};
  std::string id_;
  u32 stamp_ = 0;
  std::pair<u64, u64> size_and_time_;
};

}  // namespace addrtop
