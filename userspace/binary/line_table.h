#pragma once

#include <elfutils/libdw.h>

#include <optional>

#include "binary/sorted_ranges.h"

namespace addrtop {

// One unit's lines by address. The linker leaves those of discarded functions at address 0, where
// they overlap live code, and libdw's own table no longer tells the two apart.
class LineTable {
 public:
  struct Line {
    u32 file;  // a number for dwarf::file_in()
    u32 number;
  };

  explicit LineTable(Dwarf_Die unit);

  [[nodiscard]] std::optional<Line> at(u64 address);

 private:
  struct Row {
    u64 address;
    Line line;
  };
  class Program;

  std::vector<Row> rows_;
  // Each sequence of code has its rows from the first index up to the second.
  SortedRanges<std::pair<std::size_t, std::size_t>> sequences_;
};

}  // namespace addrtop
