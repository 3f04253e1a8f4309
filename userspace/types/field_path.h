#pragma once

#include <string>

#include "types/type.h"

namespace addrtop::types {

// Appends the way to the byte at `offset`, such as ".slots[3].key". Where members overlap, it ends
// in ".{a|b}", and in padding with the offset. `width` is that of the access, or 0.
void append_field_path(std::string& path, const Type& type, u64 offset, u32 width);

}  // namespace addrtop::types
