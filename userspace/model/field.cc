#include "model/field.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/error.h"
#include "model/field_table.h"
#include "model/text.h"

namespace addrtop {
namespace {

Fields parse_list(std::string_view list, const Fields& choices, std::string_view noun) {
  std::string fix = "choose from:";
  for (const Field choice : choices) fix.append(" ").append(name_of(choice));
  Fields fields;
  for (const std::string_view item : split_list(list)) {
    const auto found =
        std::ranges::find(choices, lower_case(item), [](Field choice) { return name_of(choice); });
    if (found == choices.end()) throw usage_error(fmt::format("unknown {} '{}'", noun, item), fix);
    if (!contains(fields, *found)) fields.push_back(*found);
  }
  if (fields.empty()) throw usage_error(fmt::format("the list of {}s is empty", noun), fix);
  return fields;
}

Fields listed_fields(bool only_keys) {
  Fields fields;
  for (const FieldInfo& info : all_fields) {
    if (info.is_key() || !only_keys) fields.push_back(info.field);
  }
  return fields;
}

bool needs_any(Field field, u32 needs) { return (info_of(field).needs & needs) != 0; }

}  // namespace

std::string_view name_of(Field field) { return info_of(field).name; }

std::string join_names(std::span<const Field> fields) {
  std::string joined;
  for (const Field field : fields) {
    if (!joined.empty()) joined += ',';
    joined += name_of(field);
  }
  return joined;
}

Fields all_keys() { return listed_fields(true); }
Fields parse_keys(std::string_view list) { return parse_list(list, all_keys(), "key"); }
Fields parse_columns(std::string_view list) {
  return parse_list(list, listed_fields(false), "field");
}

bool contains(std::span<const Field> fields, Field field) {
  return std::ranges::find(fields, field) != fields.end();
}

bool is_address(Field field) { return info_of(field).shape == Shape::address; }
bool is_named(Field field) { return needs_any(field, need::any_name); }
bool changes_unseen(Field field) { return needs_any(field, need::unseen_name); }
bool names_data(Field field) { return needs_any(field, need::mapping); }
bool names_code(Field field) { return needs_any(field, need::code_symbol | need::access); }
bool names_access(Field field) { return needs_any(field, need::access); }

}  // namespace addrtop
