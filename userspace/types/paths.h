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

  [[nodiscard]] bool is(Member::Kind kind) const {
    return member != nullptr && member->kind == kind;
  }
};

using Path = std::vector<Step>;

// What a pointer leads to.
struct Target {
  const Type* type;
  Extent extent;
};

// There are several where members overlap and the access fits more than one. In padding there is
// none, unless the width is unknown: then a path ends at the record.
std::vector<Path> paths_to(const Type& root, u64 offset, Access access);

// How far behind an offset the arrays begin that follow it in a type.
std::vector<u64> arrays_after(const Type& root, u64 offset);

// Whether an `inner` begins at an offset in `outer`.
bool embeds(const Type& outer, u64 offset, const Type& inner);

}  // namespace addrtop::types
