#pragma once

#include <string>

#include "types/array_shape.h"
#include "types/type_reader.h"

namespace addrtop::types {

// Appends the way to the byte at `offset`, such as ".slots[3].key" or "(2,1)%key". Where members
// overlap, it ends in ".{a|b}", and in padding with the offset. `width` is that of the access, or
// 0.
void append_field_path(std::string& path, TypeReader& reader, const Type& type, u64 offset,
                       u32 width);

}  // namespace addrtop::types
