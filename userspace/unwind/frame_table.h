#pragma once

#include <unordered_map>

#include "binary/binary.h"
#include "binary/go_functions.h"
#include "unwind/frame_rule.h"

namespace addrtop::unwind {

// The rules for unwinding through one binary, each worked out once.
class FrameTable {
 public:
  FrameTable(ElfFile file, Binary::FindDebugFile find_debug_file, const Architecture& architecture,
             bool is_vdso)
      : binary_(std::move(file), std::move(find_debug_file)),
        architecture_(architecture),
        is_vdso_(is_vdso) {}

  // Null for code that has no rule.
  const FrameRule* rule_at(u64 file_offset);

 private:
  [[nodiscard]] FrameRule go_rule(const GoFunctions::Frame& frame, u64 address) const;

  Binary binary_;
  const Architecture& architecture_;
  bool is_vdso_;
  std::unordered_map<u64, std::optional<FrameRule>> rules_;
};

}  // namespace addrtop::unwind
