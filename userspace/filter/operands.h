#pragma once

#include <optional>
#include <span>

#include "filter/expression.h"
#include "model/vocabulary.h"

// The fields of the filter language, and the values that each takes.
namespace addrtop::filter {

enum class ValueKind { number, size, latency, time, boolean, word, text };

struct FieldSyntax {
  std::string_view name;
  at_field field;
  Field column;
  ValueKind kind;
  std::span<const Word> words{};
};

// Also knows perf's names. Null if there is no such field.
const FieldSyntax* find_field(std::string_view name);
std::string field_names();

// Fills `number` and `is_time`; nothing if `text` is no value of the field.
std::optional<Operand> read_value(const FieldSyntax& syntax, std::string_view text);
std::string describe_values(const FieldSyntax& syntax);

}  // namespace addrtop::filter
