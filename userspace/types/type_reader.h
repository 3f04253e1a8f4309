#pragma once

#include <unordered_map>

#include "binary/dwarf_index.h"
#include "types/type_store.h"

namespace addrtop::types {

// Turns DWARF's types into ours, each once.
class TypeReader final : public TypeStore {
 public:
  explicit TypeReader(DwarfIndex& index) : index_(index) {}

  // The type of a variable, a member, an array's elements or a function's result.
  const Type& type_of(Dwarf_Die entry, int depth = 0);
  // The type that an entry itself describes.
  const Type& read(Dwarf_Die entry, int depth = 0);
  // An argument of a class's template; opaque if DWARF lacks it.
  const Type& argument_of(Dwarf_Die record, std::size_t number);
  // Whether a type or a function is in a namespace of a standard library, or of abseil.
  bool is_in_library(Dwarf_Die entry);
  // A key and its value, in a map of Go 1.24 or later. Null for any other type.
  const Type* slot_of_go_map(const Type& map);

 private:
  const Type& read_target_of(const Type& type) override;
  void read_scalar(Dwarf_Die entry, Type& type);
  void read_array(Dwarf_Die array, Type& type, int depth);
  void read_record(Dwarf_Die record, Type& type, int depth);
  void read_members(Dwarf_Die parent, Type& type, int depth);
  std::optional<Member> read_member(Dwarf_Die entry, int depth);
  void make_go_bucket_a_node(Type& bucket);
  void make_up_string(Type& type);
  bool is_library(Dwarf_Die record, const Type& type);

  DwarfIndex& index_;
  std::unordered_map<const void*, Type> types_;
  std::unordered_map<const Type*, const Type*> go_slots_;  // by map
};

}  // namespace addrtop::types
