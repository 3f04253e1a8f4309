#pragma once

#include <functional>
#include <memory>
#include <unordered_map>

#include "binary/elf_file.h"
#include "unwind/frame_rule.h"

struct Dwarf;
struct Dwarf_CFI_s;

namespace addrtop::unwind {

bool is_made_for(const Architecture& architecture, const ElfFile& file);

// The unwind tables of one file: .eh_frame, else .debug_frame. Each rule is worked out once.
class FrameTable {
 public:
  // `find_debug_file` is called at most once, for code of which `file` itself does not tell.
  FrameTable(ElfFile file, const Architecture& architecture,
             std::function<std::optional<ElfFile>(const ElfFile&)> find_debug_file = {});

  [[nodiscard]] const ElfFile& file() const { return file_; }

  // Null for code that has none.
  const FrameRule* rule_at(u64 file_offset);

 private:
  std::optional<FrameRule> find_rule(u64 address);
  void open_debug_info();

  ElfFile file_;
  std::vector<GElf_Phdr> segments_;
  std::function<std::optional<ElfFile>(const ElfFile&)> find_debug_file_;
  std::optional<ElfFile> debug_file_;
  const Architecture& architecture_;
  std::unique_ptr<Dwarf_CFI_s, int (*)(Dwarf_CFI_s*)> eh_frame_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> debug_info_;
  bool has_sought_debug_info_ = false;
  std::unordered_map<u64, std::optional<FrameRule>> rules_;
};

}  // namespace addrtop::unwind
