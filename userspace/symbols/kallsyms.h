#pragma once

#include <optional>
#include <string>

#include "binary/sorted_ranges.h"

namespace addrtop {

struct KernelSymbol {
  u64 start;
  u64 end;
  std::string name;
  bool can_be_unloaded;
};

// The text of /proc/kallsyms. It has no sizes, so a symbol reaches to the next one of its module.
class Kallsyms {
 public:
  explicit Kallsyms(std::string text);

  std::optional<KernelSymbol> find(u64 address);
  // The address of _text, where this boot has put the kernel; 0 if addresses are hidden from us.
  [[nodiscard]] u64 text_start() const { return text_start_; }

 private:
  struct Entry {
    u32 name;  // where it starts in `text_`
    u16 length;
    bool is_local;
    bool is_in_module;
  };

  std::string text_;
  SortedRanges<Entry> symbols_;
  u64 text_start_ = 0;
};

}  // namespace addrtop
