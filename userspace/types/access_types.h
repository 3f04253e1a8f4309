#pragma once

#include <set>

#include "decode/function_code.h"
#include "types/memory.h"

namespace addrtop::types {

// Tells the type and member that each instruction of a binary accesses. A function is analysed
// when one of its instructions is first asked for. Addresses are the file's own.
class AccessTypes {
 public:
  // `program` is null for a binary without DWARF.
  AccessTypes(Binary& binary, Program* program, FindVariable find_variable);

  TypedAccess at(u64 address);
  // For the instruction that ends at `address`.
  TypedAccess before(u64 address);

 private:
  // One function's instructions, sorted. Without DWARF, none has its `access`.
  struct Answer {
    u32 offset;
    u8 length;
    const TypedAccess* access;
  };
  using Answers = std::vector<Answer>;

  TypedAccess find(u64 byte, bool is_last);
  [[nodiscard]] TypedAccess access_by_offset(u64 address, u8 length) const;
  Answers analyse(Bounds bounds);
  const TypedAccess* keep(TypedAccess access) {
    return &*accesses_.insert(std::move(access)).first;
  }

  Binary& binary_;
  std::optional<Memory> memory_;
  std::unordered_map<u64, Answers> functions_;  // by start
  std::set<TypedAccess> accesses_;
};

}  // namespace addrtop::types
