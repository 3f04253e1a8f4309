#pragma once

#include "binary/function_bounds.h"

namespace addrtop {

// The table of functions and lines that Go's runtime needs for its tracebacks, and that stripping
// therefore leaves in a program. It reads the forms of Go 1.18 and later. Only the index is kept in
// memory, since the whole table is a fifth of the program.
class GoFunctions {
 public:
  struct Line {
    std::string file;
    u32 number;
  };

  struct Frame {
    u32 size;  // of the stack that the function has taken at an instruction
    bool is_outermost;
    bool switches_stacks;  // so that `size` leads to no caller
  };

  // It is empty for any other file, and if the index takes more than `room` bytes. The file must
  // stay open.
  explicit GoFunctions(const ElfFile& file, u64 room = u64{64} << 20);

  [[nodiscard]] std::size_t memory_used() const { return index_.size() * sizeof(Entry); }
  // A number for the function at an address.
  [[nodiscard]] std::optional<u32> find(u64 address) const;
  [[nodiscard]] Bounds bounds_of(u32 function) const;
  [[nodiscard]] std::string name_of(u32 function) const;
  // In inlined code, this is the line of the inlined function.
  [[nodiscard]] std::optional<Line> line_at(u64 address) const;
  [[nodiscard]] std::optional<Frame> frame_at(u64 address) const;

 private:
  struct Entry {
    u32 start;
    u32 record;
  };

  // What lies beyond the table is left out, or reads as 0.
  [[nodiscard]] std::string read(u64 offset, u64 size) const;
  [[nodiscard]] u32 number_at(u64 offset) const;
  [[nodiscard]] std::string text_at(u64 offset) const;
  [[nodiscard]] std::optional<u32> value_at(u64 series, u64 distance) const;

  int file_;
  GElf_Shdr section_{};
  std::vector<Entry> index_;  // with one more for the end of the last function
  u64 text_ = 0;
  u64 step_ = 1;         // in which the series count addresses
  u64 flags_field_ = 0;  // its place in a function's record
  // Where each part of the table starts in it.
  u64 names_ = 0;
  u64 units_ = 0;
  u64 files_ = 0;
  u64 series_ = 0;
  u64 functions_ = 0;
};

}  // namespace addrtop
