#pragma once

#include <gelf.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"
#include "rings/unique_fd.h"

namespace addrtop {

// An open ELF file. Its sections are read when they are first asked for.
class ElfFile {
 public:
  // Nothing if `file` is not open, or is no ELF file.
  static std::optional<ElfFile> from(rings::UniqueFd file);
  // The kernel's code that is mapped into this process.
  static std::optional<ElfFile> own_vdso();

  [[nodiscard]] Elf* elf() const { return elf_.get(); }
  [[nodiscard]] int fd() const { return file_.get(); }

  // Raw bytes: the build id, or a stamp for a file without one.
  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] bool has_id(std::string_view id) const;
  // Whether it was written to since it was opened, so that what was read of it cannot be trusted.
  [[nodiscard]] bool was_rewritten() const;

  // Null if there is none, or only its header, as in a separate debug file.
  [[nodiscard]] Elf_Scn* section(std::string_view name) const;
  [[nodiscard]] bool has_symbols() const { return section(".symtab") != nullptr; }
  [[nodiscard]] bool has_dwarf() const {
    return section(".debug_info") != nullptr || section(".zdebug_info") != nullptr;
  }
  [[nodiscard]] std::vector<GElf_Phdr> segments(u32 type) const;

 private:
  ElfFile() = default;

  rings::UniqueFd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::string id_;
  std::pair<u64, u64> size_and_time_;
};

}  // namespace addrtop
