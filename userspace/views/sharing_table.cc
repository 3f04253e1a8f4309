#include "views/report_view.h"

#include <fmt/format.h>

#include "model/text.h"
#include "model/units.h"
#include "views/text_table.h"
#include "views/wording.h"

namespace addrtop {
namespace {

std::string first_ids(std::span<const u32> ids) {
  constexpr std::size_t most = 3;
  std::string text = fmt::to_string(fmt::join(ids.first(std::min(most, ids.size())), ","));
  return ids.size() > most ? fmt::format("{} +{}", text, ids.size() - most) : text;
}

void append_offsets(std::string& out, const SharingRow& row) {
  const bool has_hitm = std::ranges::any_of(
      row.offsets, [](const SharedOffset& offset) { return offset.hitm.has_value(); });
  TextTable table;
  table.add_columns(Column::right, {"OFFSET"});
  table.add_columns(Column::name, {"FIELD"});
  table.add_columns(Column::left, {"SHARING"});
  table.add_columns(Column::right, {"READS", "WRITES"});
  if (has_hitm) table.add_columns(Column::right, {"HITM"});
  table.add_columns(Column::left, {"TIDS"});
  table.add_columns(Column::name, {"FUNCTION", "HOTTEST"});
  for (const SharedOffset& offset : row.offsets) {
    const CodePlace* place = offset.code.empty() ? nullptr : &offset.code.front().place;
    table.add_cell(std::to_string(offset.offset));
    table.add_name(offset.field.empty() ? offset.object : offset.field);
    table.add_name(offset.verdict ? name_of(*offset.verdict) : "");
    table.add_cell(format_count(offset.reads));
    table.add_cell(format_count(offset.writes));
    if (has_hitm) table.add_cell(offset.hitm ? format_count(*offset.hitm) : "-");
    table.add_cell(first_ids(offset.tids));
    table.add_name(place != nullptr ? place->function : "");
    table.add_name(place != nullptr ? describe_place(*place) : "");
  }
  table.append_to(out);
}

}  // namespace

void append_sharing_tables(std::string& out, std::span<const SharingRow> rows) {
  for (const SharingRow& row : rows) {
    out += '\n';
    append_paragraph(out, describe_sharing(row));
    append_paragraph(out,
                     fmt::format("{} sharing of line {:#x} in pid {}{}: {} samples, {} meetings",
                                 name_of(row.verdict), row.line, first_ids(row.pids),
                                 row.input.empty() ? "" : fmt::format(" of {}", row.input),
                                 format_count(row.tally.samples), format_count(row.meetings)));
    append_offsets(out, row);
  }
}

}  // namespace addrtop
