#include "binary/dwarf_entries.h"

namespace addrtop::dwarf {

std::optional<u64> number(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &value) != 0) return {};
  return value;
}

std::string_view text(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  const char* value = dwarf_formstring(dwarf_attr_integrate(&entry, attribute, &found));
  return value != nullptr ? value : "";
}

std::optional<Dwarf_Die> reference(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Die target;
  if (dwarf_formref_die(dwarf_attr_integrate(&entry, attribute, &found), &target) == nullptr)
    return {};
  return target;
}

// The number counts in the unit that has the attribute, which need not be the entry's.
std::string_view file(Dwarf_Die entry, unsigned attribute) {
  Dwarf_Attribute found;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Half version = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr_integrate(&entry, attribute, &found), &index) != 0 ||
      dwarf_cu_die(found.cu, &unit, &version, nullptr, nullptr, nullptr, nullptr, nullptr) ==
          nullptr ||
      (index == 0 && version < 5) || dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  const char* path = dwarf_filesrc(files, index, nullptr, nullptr);
  return path != nullptr ? path : "";
}

}  // namespace addrtop::dwarf
