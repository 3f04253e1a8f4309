#pragma once

#include <unordered_map>

#include "binary/debug_info.h"
#include "symbols/data_type.h"

namespace addrtop {

// Turns DWARF's types into ours, each once.
class TypeReader {
 public:
  explicit TypeReader(const DebugInfo& info) : info_(info) {}

  // The type of a variable, a member or an array's elements. It lives as long as this object.
  const DataType& type_of(Dwarf_Die entry, int depth = 0);

 private:
  void read_array(Dwarf_Die array, DataType& type, int depth);
  void read_record(Dwarf_Die record, DataType& type, int depth);
  std::optional<DataType::Member> read_member(Dwarf_Die entry, int depth);
  std::optional<Dwarf_Die> definition_of(Dwarf_Die declaration);
  void collect_definitions(Dwarf_Die scope, int depth);

  const DebugInfo& info_;
  std::unordered_map<const void*, DataType> types_;
  std::unordered_multimap<std::string_view, Dwarf_Die> definitions_;
  std::size_t searched_units_ = 0;
};

}  // namespace addrtop
