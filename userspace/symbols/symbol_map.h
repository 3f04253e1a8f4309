#pragma once

#include <map>
#include <optional>
#include <string>

#include "model/integers.h"

namespace addrtop {

// Symbols that come and go, as a JIT's do. They never overlap.
class SymbolMap {
 public:
  struct Symbol {
    u64 start;
    u64 end;
    std::string text;
    mutable std::optional<u32> name{};  // for the user of the map to fill in
  };

  [[nodiscard]] const Symbol* find(u64 address) const {
    auto next = by_start_.upper_bound(address);
    return next == by_start_.begin() || (--next)->second.end <= address ? nullptr : &next->second;
  }

  // Removes the symbols that overlap the range, and returns whether there were any.
  bool remove(u64 start, u64 end) {
    const Symbol* across = find(start);
    const auto first = by_start_.lower_bound(across != nullptr ? across->start : start);
    const auto last = by_start_.lower_bound(std::max(start, end));
    const bool found = first != last;
    by_start_.erase(first, last);
    return found;
  }

  // A new symbol replaces those that it overlaps. Without a text it only removes them.
  void add(u64 start, u64 length, std::string_view text) {
    const u64 end = start + std::min(length, ~start);
    if (end == start) return;
    remove(start, end);
    if (!text.empty()) by_start_.emplace(start, Symbol{start, end, std::string(text)});
  }

 private:
  std::map<u64, Symbol> by_start_;
};

}  // namespace addrtop
