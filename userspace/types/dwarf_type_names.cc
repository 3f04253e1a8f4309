#include "types/dwarf_type_names.h"

#include <fmt/format.h>

#include "model/text.h"
#include "types/type_names.h"

namespace addrtop::types {
namespace {

bool is_private(const Type& type, std::string_view scoped) {
  if (type.language == Language::rust)
    return starts_with_any(type.own_name, {"Raw", "NonNull<", "Unique<"});
  return type.own_name.starts_with('_') ||
         scoped.substr(0, scoped.find('<')).find("::_") != std::string_view::npos ||
         scoped.substr(0, scoped.find('<')).find("_internal::") != std::string_view::npos;
}

}  // namespace

std::string DwarfTypeNames::record_name(const Type& type) {
  if (type.own_name == "runtime.stringStruct") return "string";
  if (type.language == Language::go &&
      starts_with_any(type.own_name, {"hash<", "bucket<", "map<"})) {
    if (const auto parts = arguments_in(type.own_name); parts.size() == 2)
      return fmt::format("map[{}]{}", parts[0], parts[1]);
  }
  std::string name = scoped_name(index_, type.entry, type.own_name);
  if (!type.is_library || type.language == Language::c) return name;
  if (const std::string_view container = containers_.container_name_of(type); !container.empty())
    return std::string(container);
  return is_private(type, name) ? "" : name;
}

std::string DwarfTypeNames::scalar_name(const Type& type) {
  return type.entry.addr != nullptr && dwarf::tag_of(type.entry) != DW_TAG_base_type
             ? scoped_name(index_, type.entry, type.own_name)
             : MemberNames::scalar_name(type);
}

}  // namespace addrtop::types
