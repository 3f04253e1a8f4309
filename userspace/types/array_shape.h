#pragma once

#include "types/type.h"

namespace addrtop::types {

// The indexes of an array, in any language.
struct ArrayShape {
  struct Dimension {
    i64 first;
    u64 count;  // 0 where it is open
  };

  explicit ArrayShape(Dwarf_Die array);

  // As the source code lists them. Empty if the elements are elsewhere, or are not whole bytes.
  std::vector<Dimension> dimensions;
  bool is_column_major = false;
  // Whether it is laid out and counted as in C.
  bool is_plain = true;
};

// Whether the type is that of an array whose variable only tells where the elements are.
bool is_descriptor(const Type& type);

}  // namespace addrtop::types
