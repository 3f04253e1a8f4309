#pragma once

#include "types/dwarf_memory.h"
#include "types/function_accesses.h"

namespace addrtop::types {

// Tells the type and member that each instruction of a binary accesses. A function is analysed
// when one of its instructions is first asked for. Addresses are the file's own.
class AccessTypes {
 public:
  // `program` is null for a binary without DWARF.
  AccessTypes(Binary& binary, Program* program, FindVariable find_variable,
              FindOrigin find_origin = {});

  TypedAccess at(u64 address);
  // For the instruction that ends at `address`.
  TypedAccess before(u64 address);

 private:
  TypedAccess find(u64 byte, bool is_last);
  [[nodiscard]] TypedAccess access_by_offset(u64 address, u8 length) const;
  FunctionAccesses analyse(Bounds bounds);

  Binary& binary_;
  std::optional<DwarfMemory> memory_;
  std::unordered_map<u64, FunctionAccesses> functions_;  // by start
  std::set<TypedAccess> accesses_;
};

}  // namespace addrtop::types
