#pragma once

#include <unordered_set>

#include "types/member_names.h"

namespace addrtop::types {

// What a program's types say of the memory that a value leads to, outside the stack.
class Memory {
 public:
  Memory(TypeStore& types, MemberNames& names) : types_(types), names_(names) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  virtual ~Memory() = default;

  // A constant in code, which is an address if the binary is always loaded in one place.
  [[nodiscard]] virtual Value with_addresses(Value value) const = 0;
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
  virtual Value variable_around(Offsets offsets, bool is_thread_local) = 0;
  // The word at an address, if it is known without a type.
  virtual std::optional<Value> load_by_address(const Value& address) = 0;
  virtual Value load_from_vtable(const Value& /*pointer*/) { return {}; }
  // What the pointer at the end of a path leads to.
  virtual Target target_at(const Path& path) = 0;
  // Why an access to the stack or to a fixed address has no type, where no variable is known.
  [[nodiscard]] virtual Untyped reason_without_variable() const { return Untyped::compiler_data; }
  Value load_member(const Value& pointer);

  TypeStore& types_;
  MemberNames& names_;
  std::unordered_set<std::string> owners_;
  std::unordered_map<const Type*, const Type*> pointer_types_;  // by their targets
};

}  // namespace addrtop::types
