#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bpf/filter.h"
#include "model/error.h"
#include "model/field.h"
#include "model/field_table.h"
#include "model/units.h"

namespace addrtop::filter {

enum class Relation { equal, not_equal, less, at_most, greater, at_least, within };

// What a field is compared with, as written: a latency's unit is not yet the source's.
struct Operand {
  u64 number = 0;  // for a field with named values, their bits
  bool is_time = false;
  std::string text{};
  std::size_t offset = 0;
};

struct Comparison {
  at_field field = AT_FIELD_LATENCY;
  Field column = Field::latency;
  at_test test = AT_TEST_RANGE;
  Relation relation = Relation::equal;
  Operand first{};
  Operand second{};  // the excluded end of `within`
};

struct Expression {
  enum class Kind { comparison, all_of, any_of, negation };

  Kind kind = Kind::comparison;
  Comparison comparison{};
  std::vector<Expression> operands{};
};

// Throws a usage error that points at the column.
Expression parse(std::string_view source);
// A usage error that names the column of `offset` and points at it.
Error error_at(std::string_view source, std::size_t offset, const std::string& cause,
               std::string fix);

// The fields of the filter language, and the values that each takes.

// Finds a field that can be filtered on, by its own name or perf's. Null if there is none.
const FieldInfo* find_field(std::string_view name);
std::string field_names();

// Fills `number` and `is_time`; nothing if `text` is no value of the field.
std::optional<Operand> read_value(const FieldInfo& field, std::string_view text);
std::string describe_values(const FieldInfo& field);

}  // namespace addrtop::filter
