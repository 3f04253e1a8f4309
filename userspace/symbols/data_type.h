#pragma once

#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// As much of a type as it takes to name its bytes.
struct DataType {
  struct Member {
    enum class Kind {
      named,
      bit_field,
      transparent,  // a base class, or an anonymous struct or union
      elements,     // the array inside a std::array
      internal,     // of the standard library, so that a path ends before it
    };

    Kind kind;
    std::string_view name;
    u64 start;
    u64 end;
    const DataType* type;
  };

  u64 size = 0;  // 0 is unknown
  bool is_record = false;
  std::vector<Member> members{};
  const DataType* element = nullptr;  // of an array
  std::vector<u64> strides{};         // one for each of its dimensions
};

// Appends the way to the byte at `offset`, such as ".slots[3].key". Where members overlap, it ends
// in ".{a|b}", and in padding with the offset. `width` is that of the access, or 0.
void append_member_path(std::string& path, const DataType& type, u64 offset, u32 width);

}  // namespace addrtop
