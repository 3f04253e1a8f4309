#pragma once

#include <functional>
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

// Reads /proc/kallsyms only as far as `visit` returns true for the symbols of the kernel's own
// image, and returns whether that was all. If addresses are hidden from us, it visits none.
bool scan_kallsyms(const std::function<bool(u64 address, std::string_view name)>& visit);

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
