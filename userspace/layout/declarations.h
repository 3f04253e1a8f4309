#pragma once

#include <string>

#include "binary/dwarf_index.h"

namespace addrtop::layout {

// A member of `record` as its language declares it, such as "const char* names[4]" or "Next
// *Order", without a final ; or ,
std::string declare_member(DwarfIndex& index, Dwarf_Die record, Dwarf_Die member);

}  // namespace addrtop::layout
