#pragma once

#include <fmt/core.h>

#include "cli/flags.h"
#include "model/text.h"

// Readers of the values of flags. Each throws a usage error for text that is not such a value.
namespace addrtop::cli {

template <typename T>
T require(std::optional<T> value, Text text, std::string_view what, std::string fix) {
  if (!value) throw usage_error(fmt::format("'{}' is not {}", text, what), std::move(fix));
  return std::move(*value);
}

inline std::optional<u64> within(std::optional<u64> value, u64 least, u64 most = ~u64{0} >> 1) {
  return value && *value >= least && *value <= most ? value : std::nullopt;
}

inline u64 count(Text text, u64 least = 1) {
  return require(within(parse_integer(text), least), text, "a count",
                 fmt::format("give a whole number, {} or more", least));
}

inline u64 rate(Text text) {
  return require(within(parse_rate(text), 1), text, "a rate",
                 "give a whole number of Hz above 0, such as 999, 999Hz or 4kHz");
}

// A length of time in ns. As for sleep(1), a bare number is seconds.
inline u64 duration(Text text) {
  const auto time = parse_time(text);
  return require(within(time ? time : parse_time(text + "s"), 1), text, "a length of time",
                 "give a time above 0, such as 500ms, 10s or 2m");
}

// Finds the row of a table by its name. Completion reads the choices from the error's fix.
template <typename Rows>
const auto& row_named(Text text, const Rows& rows) {
  std::string names;
  for (const auto& row : rows) {
    if (row.name == lower_case(trim(text))) return row;
    names.append(" ").append(row.name);
  }
  throw usage_error(fmt::format("'{}' is not one of its values", text), "choose from:" + names);
}

template <typename T>
struct Choice {
  std::string_view name;
  T value;
};

template <typename T>
T choice(Text text, std::initializer_list<Choice<T>> choices) {
  return row_named(text, choices).value;
}

inline void add_fields(Fields& fields, const Fields& more) {
  for (const Field field : more) {
    if (!contains(fields, field)) fields.push_back(field);
  }
}

}  // namespace addrtop::cli
