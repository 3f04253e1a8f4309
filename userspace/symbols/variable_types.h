#pragma once

#include "symbols/type_reader.h"

namespace addrtop {

// The types of a binary's global and static variables. Units are read until the one asked for
// turns up.
class VariableTypes {
 public:
  struct Found {
    const DataType* type;
    u64 offset;  // not 0 where the compiler has split a variable, and this is a later piece
  };

  explicit VariableTypes(const DebugInfo& info) : info_(info), types_(info) {}

  // The type of the variable that starts at `address`.
  std::optional<Found> find(u64 address);

 private:
  struct Piece {
    Dwarf_Die variable;
    u64 offset;
    const DataType* type = nullptr;  // once it was asked for
  };

  void collect(Dwarf_Die scope, bool is_in_function, int depth);
  void add(Dwarf_Die variable);

  const DebugInfo& info_;
  TypeReader types_;
  std::unordered_map<u64, Piece> pieces_;
  std::size_t read_units_ = 0;
};

}  // namespace addrtop
