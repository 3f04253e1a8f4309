#pragma once

#include <string>

#include "binary/dwarf_entries.h"
#include "binary/dwarf_index.h"

namespace addrtop::dwarf {

// An entry's name with the namespaces, classes and functions around it, as short_name() has it.
std::string qualified_name(DwarfIndex& index, Dwarf_Die entry);

}  // namespace addrtop::dwarf
