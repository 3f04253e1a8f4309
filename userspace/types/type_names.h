#pragma once

#include <string>

#include "binary/dwarf_index.h"
#include "types/type.h"

namespace addrtop::types {

// A type's name as people write it, the same from every compiler: without default arguments, inline
// namespaces, or the modules of Rust's standard library.
std::string simplified(std::string_view name, Language language);

// The arguments in a name such as "pair<long, Quote>", or the parts of a tuple's.
std::vector<std::string_view> arguments_in(std::string_view name);

// A name, simplified, with the namespaces and classes around the entry that has it.
std::string scoped_name(DwarfIndex& index, Dwarf_Die entry, std::string_view own_name);

}  // namespace addrtop::types
