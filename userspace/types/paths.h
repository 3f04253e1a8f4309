#pragma once

#include "types/type.h"

// The ways from a type, through its members and elements, to one of its bytes.
namespace addrtop::types {

// What an instruction tells of the bytes that it reaches.
struct Access {
  u32 width = 0;  // 0 is unknown
  bool is_real = false;
};

struct Step {
  const Member* member;  // null for an array's element, and for the type at which a path starts
  const Type* type;
  u64 offset;  // of the byte within `type`
};

using Path = std::vector<Step>;

// There are several where members overlap and the access fits more than one, and none in padding.
std::vector<Path> paths_to(const Type& root, u64 offset, Access access);

// The types that begin at a byte, outermost first.
std::vector<const Type*> types_starting_at(const Type& root, u64 offset);
bool embeds(const Type& outer, u64 offset, const Type& inner);

}  // namespace addrtop::types
