#pragma once

#include <optional>
#include <string>

#include "model/name_pool.h"
#include "model/range_map.h"

namespace addrtop {

// Symbols that come and go, as a JIT's do. They never overlap. Copies share their memory.
class SymbolMap {
 public:
  struct Symbol {
    u64 start;
    u64 end;
    std::string text;
    mutable std::optional<u32> name{};  // for the user of the map to fill in
  };

  [[nodiscard]] const Symbol* find(u64 address) const { return symbols_.covering(address); }

  // Removes the symbols that overlap the range, and returns whether there were any.
  bool remove(u64 start, u64 end) {
    const std::size_t before = symbols_.size();
    const Symbol* across = find(start);
    const u64 first = across != nullptr ? across->start : start;
    if (const u64 limit = std::max(start, end); first < limit) symbols_.erase(first, limit - 1);
    return symbols_.size() != before;
  }

  // A new symbol replaces those that it overlaps. Without a text it only removes them.
  void add(u64 start, u64 length, std::string_view text) {
    const u64 end = start + std::min(length, ~start);
    if (end == start) return;
    remove(start, end);
    if (!text.empty()) symbols_.put({start, end, std::string(text)});
  }

  void list_names(UsedNames& used) const {
    symbols_.for_each_once(used.visited, [&used](const Symbol& symbol) { used.add(symbol.name); });
  }

 private:
  RangeMap<Symbol> symbols_;
};

}  // namespace addrtop
