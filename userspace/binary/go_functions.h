#pragma once

#include "binary/elf_file.h"

namespace addrtop {

// The table of functions and lines that Go's runtime needs for its tracebacks, and that stripping
// therefore leaves in a program. It reads the forms of Go 1.18 and later.
class GoFunctions {
 public:
  struct Function {
    u64 start;
    u64 end;
    std::string_view name;
  };
  struct Line {
    std::string_view file;
    u32 number;
  };

  // It is empty for any other file.
  explicit GoFunctions(const ElfFile& file);

  // Functions are in the order of their addresses.
  [[nodiscard]] u64 size() const { return count_; }
  [[nodiscard]] Function operator[](u64 index) const;
  // In inlined code, this is the line of the inlined function.
  [[nodiscard]] std::optional<Line> line_at(u64 address) const;

 private:
  // What lies beyond the table reads as 0, or as empty.
  template <typename Number>
  [[nodiscard]] Number read(u64 offset) const;
  [[nodiscard]] std::string_view text_at(u64 offset) const;
  [[nodiscard]] u64 start_of(u64 index) const;
  [[nodiscard]] u64 record_of(u64 index) const;
  [[nodiscard]] std::optional<u64> index_at(u64 address) const;
  [[nodiscard]] std::optional<u32> value_at(u64 series, u64 distance) const;

  ElfFile::Handle elf_;
  std::string_view table_;
  u64 count_ = 0;
  u64 text_ = 0;
  u64 step_ = 1;  // in which the series count addresses
  // Where each part of the table starts in it.
  u64 names_ = 0;
  u64 units_ = 0;
  u64 files_ = 0;
  u64 series_ = 0;
  u64 functions_ = 0;
};

}  // namespace addrtop
