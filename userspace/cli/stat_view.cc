#include "cli/stat_meter.h"

#include <fmt/format.h>

#include <cmath>

#include "model/text.h"
#include "model/units.h"
#include "views/text_table.h"

namespace addrtop::cli {
namespace {

std::string exact_value(const StatRow& row, std::string_view absent) {
  if (row.count) return std::to_string(*row.count);
  return row.value ? fmt::format("{}", *row.value) : std::string(absent);
}

std::string readable_number(double value) {
  if (value < 1000 || value >= 1e19) return fmt::format("{:.3f}", value);
  return format_count(static_cast<u64>(std::round(value)));
}

std::string remark_on(const StatRow& row) {
  if (!row.why_absent.empty()) return "not available";
  if (!row.value) return row.measured == 0 ? "never measured" : "";
  std::vector<std::string_view> remarks;
  if (row.measured < 1) remarks.emplace_back("estimated");
  if (row.is_user_only) remarks.emplace_back("user mode only");
  if (row.is_system_wide) remarks.emplace_back("whole system");
  return fmt::format("{}", fmt::join(remarks, ", "));
}

void append_stat_table(std::string& out, const StatSnapshot& snapshot) {
  const double seconds = static_cast<double>(snapshot.length) / ns_per_second;
  TextTable table;
  table.add_columns(Column::left, {"EVENT"});
  table.add_columns(Column::right, {"VALUE"});
  table.add_columns(Column::left, {"UNIT"});
  table.add_columns(Column::right, {"PER SECOND", "MEASURED"});
  table.add_columns(Column::left, {""});
  for (const StatRow& row : snapshot.rows) {
    const bool has_rate = row.value && row.kind == StatRow::Kind::total && seconds > 0;
    const std::string value = row.value ? readable_number(*row.value) : "-";
    table.add_cell(printable(row.name));
    table.add_cell(row.count ? format_count(*row.count) : value);
    table.add_cell(printable(row.unit));
    table.add_cell(has_rate ? readable_number(*row.value / seconds) : "");
    // Rounded down, so that an estimate never shows 100%.
    table.add_cell(fmt::format("{:.1f}%", std::floor(row.measured * 1000) / 10));
    table.add_cell(remark_on(row));
  }
  const double end = static_cast<double>(snapshot.end) / ns_per_second;
  out += snapshot.end == snapshot.length
             ? fmt::format("{:.3f} s\n", end)
             : fmt::format("{:.3f} s to {:.3f} s\n", end - seconds, end);
  table.append_to(out);
}

std::string as_json_string(std::string_view text) {
  std::string quoted;
  append_json_string(quoted, text);
  return quoted;
}

// An object with a member for each row to which `value_of` gives some JSON.
template <typename ValueOf>
void append_by_name(std::string& out, std::string_view key, const StatSnapshot& snapshot,
                    const ValueOf& value_of) {
  std::vector<std::string> members;
  for (const StatRow& row : snapshot.rows) {
    const std::string value = value_of(row);
    if (!value.empty()) members.push_back(fmt::format("{}: {}", as_json_string(row.name), value));
  }
  out += fmt::format("\"{}\": {{{}}}, ", key, fmt::join(members, ", "));
}

void append_names_with(std::string& out, std::string_view key, const StatSnapshot& snapshot,
                       bool StatRow::*flag) {
  std::vector<std::string> names;
  for (const StatRow& row : snapshot.rows) {
    if (row.*flag) names.push_back(as_json_string(row.name));
  }
  out += fmt::format("\"{}\": [{}], ", key, fmt::join(names, ", "));
}

void append_stat_json(std::string& out, const StatSnapshot& snapshot) {
  const auto text_of = [](std::string StatRow::*member) {
    return [member](const StatRow& row) {
      return (row.*member).empty() ? "" : as_json_string(row.*member);
    };
  };
  out += '{';
  append_by_name(out, "counts", snapshot,
                 [](const StatRow& row) { return row.is_asked ? exact_value(row, "null") : ""; });
  append_by_name(out, "metrics", snapshot, [](const StatRow& row) {
    return row.kind == StatRow::Kind::ratio ? exact_value(row, "null") : "";
  });
  append_by_name(out, "units", snapshot, text_of(&StatRow::unit));
  append_by_name(out, "measured", snapshot,
                 [](const StatRow& row) { return fmt::format("{}", row.measured); });
  append_by_name(out, "unavailable", snapshot, text_of(&StatRow::why_absent));
  append_names_with(out, "user_only", snapshot, &StatRow::is_user_only);
  append_names_with(out, "system_wide", snapshot, &StatRow::is_system_wide);
  out += fmt::format("\"may_miss_threads\": {}, \"time_ns\": {}, \"elapsed_ns\": {}}}\n",
                     snapshot.may_miss_threads, snapshot.end, snapshot.length);
}

}  // namespace

void print_stat(const StatSnapshot& snapshot, const Format& format, Output& output, bool is_first) {
  std::string& out = output.text();
  if (format.is_json()) return append_stat_json(out, snapshot);
  if (format.is_text()) return append_stat_table(is_first ? out : out += '\n', snapshot);
  const auto blank = is_first ? std::optional(StatRow{}) : std::nullopt;
  print_rows(format, output, snapshot.rows, blank, [&](MemberWriter& cells, const StatRow& row) {
    cells.add_text("event", row.name);
    cells.add_decimal("value", exact_value(row, ""));
    cells.add_text("unit", row.unit);
    cells.add_decimal("measured", fmt::to_string(row.measured));
    cells.add_number("time_ns", snapshot.end);
    cells.add_number("elapsed_ns", snapshot.length);
  });
}

}  // namespace addrtop::cli
