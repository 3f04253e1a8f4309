#pragma once

#include <functional>
#include <unordered_set>

#include "binary/binary.h"
#include "types/program.h"

namespace addrtop::types {

// The start of the variable around one of a file's own addresses, by its symbols.
using FindVariable = std::function<std::optional<u64>(u64 address)>;

// What a binary's types say of the memory that a value leads to, outside the stack.
class Memory {
 public:
  Memory(const Binary& binary, Program& program, FindVariable find_variable);

  [[nodiscard]] Program& program() const { return program_; }

  // A constant in code, which is an address if the binary is always loaded in one place.
  [[nodiscard]] Value with_addresses(Value value) const;
  // An address of static or thread-local data as a pointer into its variable, if there is one.
  Value resolved(const Value& address);

  // What a load through `address` gives.
  Value load(const Value& address, u32 width);
  // The pointer at `offset` in a variable's value. It names what it leads to after `name`.
  Value value_in(const Type& type, u64 offset, const std::string* name);
  // The type of a pointer itself; null for any other value.
  const Type* type_of(const Value& value);
  // `loaded` is the pointer that the access is known to give, or null.
  TypedAccess name(const Value& address, Access access, const Value* loaded = nullptr);

  // A copy of a name that lives as long as this object, and is the same for the same text.
  const std::string* intern(std::string name) { return &*owners_.insert(std::move(name)).first; }

 private:
  Value variable_around(Offsets offsets, bool is_thread_local);
  Value load_from_vtable(const Value& pointer);
  Value load_member(const Value& pointer);

  const Binary& binary_;
  Program& program_;
  FindVariable find_variable_;
  bool has_fixed_addresses_;
  u64 thread_block_size_ = 0;
  std::optional<std::unordered_map<u64, u64>> slots_;  // of the GOT
  std::unordered_set<std::string> owners_;
  std::unordered_map<const Type*, const Type*> pointer_types_;  // by their targets
};

}  // namespace addrtop::types
