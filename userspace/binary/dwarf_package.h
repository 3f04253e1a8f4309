#pragma once

#include "binary/dwarf_sections.h"

namespace addrtop {

// The parts of a .dwp file's sections that came from the .dwo file of the unit `id`; none if the
// package lacks it. The strings are not among them, since all units share those.
std::vector<NamedSection> parts_in_package(std::span<const NamedSection> package, u64 id);

// Whether the package has units of -fdebug-types-section.
bool has_type_units(std::span<const NamedSection> package);

}  // namespace addrtop
