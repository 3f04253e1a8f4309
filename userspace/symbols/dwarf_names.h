#pragma once

#include <string>

#include "binary/dwarf_entries.h"

namespace addrtop::dwarf {

// An entry's name with the namespaces, classes and functions around it, as short_name() has it.
std::string qualified_name(Dwarf_Die entry);

// Whether an entry is declared in a header of the compiler, or of the C, C++ or Rust library.
bool is_from_standard_library(Dwarf_Die entry);

}  // namespace addrtop::dwarf
