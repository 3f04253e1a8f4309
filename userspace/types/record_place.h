#pragma once

#include <compare>
#include <optional>

#include "model/integers.h"

namespace addrtop::types {

struct Type;

// Where an access falls in one of the program's own structs.
struct RecordPlace {
  const Type* record = nullptr;  // null for any other type
  std::optional<u64> offset{};   // nothing if the access stands for the whole object
  u64 span = 0;  // where an index decides, the bytes from `offset` on in which it may fall

  auto operator<=>(const RecordPlace&) const = default;
};

}  // namespace addrtop::types
