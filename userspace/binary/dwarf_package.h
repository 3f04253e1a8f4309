#pragma once

#include "binary/dwarf_sections.h"

namespace addrtop {

// The parts of a .dwp file's sections that came from the .dwo file of the unit `id`; none if the
// package lacks it. The strings are not among them, since all units share those.
std::vector<NamedSection> parts_in_package(std::span<const NamedSection> package, u64 id);

// One unit's share of a package's strings, and its table of offsets into that.
struct UnitStrings {
  std::string texts;
  std::vector<u32> offsets;
};

// `parts` are the unit's, from parts_in_package().
UnitStrings strings_of_unit(std::span<const NamedSection> package,
                            std::span<const NamedSection> parts, unsigned dwarf_version);

// Whether the package has units of -fdebug-types-section.
bool has_type_units(std::span<const NamedSection> package);

}  // namespace addrtop
