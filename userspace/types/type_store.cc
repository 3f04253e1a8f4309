#include "types/type_store.h"

namespace addrtop::types {

const Type TypeStore::opaque_type;

const Type& TypeStore::pointer_to(const Type& target, Extent extent) {
  return make({.kind = Type::Kind::pointer,
               .size = pointer_size,
               .alignment = pointer_size,
               .extent = extent,
               .element = &target});
}

const Type& TypeStore::array_of(const Type& element, u64 count) {
  if (element.size == 0) return opaque_type;
  return make({.kind = Type::Kind::array,
               .size = element.size * count,
               .alignment = element.alignment,
               .element = &element});
}

const Type& TypeStore::integer(u64 size) { return make({Type::Kind::integer, size, size}); }

}  // namespace addrtop::types
