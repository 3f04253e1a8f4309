#pragma once

#include <optional>

#include "model/process_table.h"
#include "model/run.h"

namespace addrtop {

// A field's value as outputs need it.
struct Cell {
  enum class Kind { absent, number, hex, text, boolean };

  Kind kind = Kind::absent;
  u64 number = 0;
  std::string_view text{};
};

inline Cell number_cell(std::optional<u64> number) {
  return number ? Cell{Cell::Kind::number, *number} : Cell{};
}

// Absent if the text is empty.
inline Cell text_cell(std::string_view text) {
  return text.empty() ? Cell{} : Cell{Cell::Kind::text, 0, text};
}

// What a sample's fields are read against.
struct FieldContext {
  const Grouping& sizes;  // of lines, buckets and intervals
  const ProcessTable& processes;
  const std::vector<NodeRange>& nodes;
};

// A number that stands for the field; nothing where the sample lacks it, or the field is a list.
std::optional<u64> value_of(Field field, const Sample& sample, const FieldContext& context);

// For the fields of names_data() and names_code(); empty if unknown.
inline std::string_view text_of(Field field, const Sample& sample, const ProcessTable& processes) {
  const auto name = processes.name(field, sample);
  return name ? processes.names().text(*name) : std::string_view();
}

// The cell's text lives as long as `names` and `info` do.
Cell cell_of(Field field, std::optional<u64> value, const NamePool& names, const RunInfo& info);

}  // namespace addrtop
