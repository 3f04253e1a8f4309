#pragma once

#include <optional>

#include "model/field_table.h"

namespace addrtop {

// A field's value as outputs need it.
struct Cell {
  enum class Kind { absent, number, hex, text, boolean, decimal };

  Kind kind = Kind::absent;
  u64 number = 0;
  std::string_view text{};  // also the digits of a decimal
};

inline Cell number_cell(std::optional<u64> number) {
  return number ? Cell{Cell::Kind::number, *number} : Cell{};
}

// The cell is absent if the text is empty.
inline Cell text_cell(std::string_view text) {
  return text.empty() ? Cell{} : Cell{Cell::Kind::text, 0, text};
}

// A number that stands for the field; nothing where the sample lacks it. Not for a list.
inline std::optional<u64> value_of(Field field, const Sample& sample, const FieldContext& context) {
  return info_of(field).value(sample, context);
}

// The name for a field of names_data() or names_code(); empty if unknown.
inline std::string_view text_of(Field field, const Sample& sample, const ProcessTable& processes) {
  const auto name = processes.name(field, sample);
  return name ? processes.names().text(*name) : std::string_view();
}

// Whether the sample's `object` says more than its mapping does, as a variable's name does.
bool has_named_object(const Sample& sample, const ProcessTable& processes);

// The cell's text lives as long as `names` and `info` do.
Cell cell_of(Field field, std::optional<u64> value, const NamePool& names, const RunInfo& info);

// Appends the cell as people read it. An absent value is a dash.
void append_cell(std::string& out, const Cell& cell);

// The keys that rows have besides `keys`: an address implies its pid, and a thread its tid.
Fields implied_keys(const Fields& keys);

// Whether a row drops the pid that its addresses imply, since the kernel's are the same in every
// process. An argument is empty where the row has no such address.
inline bool is_kernels_row(std::optional<bool> data_in_kernel, std::optional<bool> code_in_kernel) {
  return (data_in_kernel.has_value() || code_in_kernel.has_value()) &&
         data_in_kernel.value_or(true) && code_in_kernel.value_or(true);
}

// Writes each sample's key: each column's value_of(), then a word that starts out as `tag` and has
// a bit for each absent value.
void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys, u64 tag = 0);

}  // namespace addrtop
