#pragma once

#include "types/container_table.h"
#include "types/type_reader.h"

namespace addrtop::types {

// What a container holds in each place.
struct Payload {
  const Type* element;          // of a map, the key
  const Type* value = nullptr;  // of a map
  u64 element_offset = 0;
  u64 value_offset = 0;
  u64 size = 0;
  u64 alignment = 1;

  static Payload of_one(const Type& element);
  // Laid out as a std::pair would be.
  static Payload of_two(const Type& key, const Type& value);
  // From a std::pair or a tuple, whose members Rust may have reordered.
  static Payload of_pair(const Type& pair);
};

// Gives a node its size and its members, in the user's words. The libraries' ABIs fix the layouts,
// and DWARF often has only a declaration. `holder` is the class that told the payload.
void lay_out_node(Type& node, Shape shape, const Payload& payload, const Type& holder,
                  TypeReader& reader);

}  // namespace addrtop::types
