#pragma once

#include <optional>

#include "filter/expression.h"
#include "model/field_table.h"

// The fields of the filter language, and the values that each takes.
namespace addrtop::filter {

// Finds a field that can be filtered on, by its own name or perf's. Null if there is none.
const FieldInfo* find_field(std::string_view name);
std::string field_names();

// Fills `number` and `is_time`; nothing if `text` is no value of the field.
std::optional<Operand> read_value(const FieldInfo& field, std::string_view text);
std::string describe_values(const FieldInfo& field);

}  // namespace addrtop::filter
