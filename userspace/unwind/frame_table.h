#pragma once

#include <memory>
#include <unordered_map>

#include "unwind/frame_rule.h"
#include "unwind/program_image.h"

struct Dwarf;
struct Dwarf_CFI_s;

namespace addrtop::unwind {

// The unwind tables of one file: .eh_frame, else .debug_frame. Each rule is worked out once.
class FrameTable {
 public:
  FrameTable(ProgramImage image, const Architecture& architecture);

  // Null for code that has none.
  const FrameRule* rule_at(u64 file_offset);

 private:
  std::optional<FrameRule> find_rule(u64 address);

  ProgramImage image_;
  const Architecture& architecture_;
  std::unique_ptr<Dwarf_CFI_s, int (*)(Dwarf_CFI_s*)> eh_frame_;
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> debug_info_;
  bool has_sought_debug_info_ = false;
  std::unordered_map<u64, std::optional<FrameRule>> rules_;
};

}  // namespace addrtop::unwind
