#pragma once

#include <deque>

#include "types/type.h"

namespace addrtop::types {

// The types of one program, whatever format describes them. They live as long as this object.
class TypeStore {
 public:
  TypeStore() = default;
  TypeStore(const TypeStore&) = delete;
  TypeStore& operator=(const TypeStore&) = delete;
  virtual ~TypeStore() = default;

  // What a pointer leads to, or a function returns.
  const Type& target_of(const Type& type) {
    return type.element != nullptr ? *type.element : read_target_of(type);
  }

  Type& make(Type type) { return made_.emplace_back(std::move(type)); }
  const Type& pointer_to(const Type& target, Extent extent = Extent::single);
  // A `count` of 0 leaves the array open.
  const Type& array_of(const Type& element, u64 count);
  const Type& integer(u64 size);

 protected:
  static const Type opaque_type;

 private:
  virtual const Type& read_target_of(const Type& type) = 0;

  std::deque<Type> made_;
};

}  // namespace addrtop::types
