// Shared cache lines, in each format.
#include <fmt/format.h>

#include "model/units.h"
#include "views/row_members.h"
#include "views/sharing_advice.h"
#include "views/sharing_wording.h"
#include "views/topic.h"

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
    const std::string_view data = offset.field.empty() ? offset.object : offset.field;
    table.add_member(data.empty() ? "-" : printable(data),
                     offset.has_named_object ? "" : printable(offset.accessed.member));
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

// Appends each shared line's finding, then a table of its offsets.
void append_sharing_tables(std::string& out, std::span<const SharingRow> rows) {
  for (const SharingRow& row : rows) {
    out += '\n';
    append_paragraph(out, describe_sharing(row));
    append_paragraph(
        out,
        fmt::format("{} sharing of {} {:#x} in pid {}{}: {} samples, {} meetings",
                    name_of(row.verdict), row.is_pair ? "the two lines at" : "line", row.line,
                    first_ids(row.pids), row.input.empty() ? "" : fmt::format(" of {}", row.input),
                    format_count(row.tally.samples), format_count(row.meetings)));
    append_offsets(out, row);
  }
}

void append_sharing(std::string& out, const Report& report) {
  const std::span<const SharingRow> lines = report.sharing->listed();
  if (!lines.empty()) {
    out += '\n' + ranking_title(report, "Shared cache lines, ranked", lines.size()) + '\n';
    append_sharing_tables(out, lines);
  }
  if (const std::string status = describe_status(*report.sharing); !status.empty())
    append_paragraph(out += '\n', status);
}

// Says below the ranking what the findings above it do not.
void append_sharing_summary(std::string& out, const Report& report) {
  if (!report.sharing || !costly_lines(report).empty()) return;
  const SharingReport& sharing = *report.sharing;
  if (sharing.lines.empty()) {
    if (sharing.undecided.largest_share >= least_share_of_finding)
      append_paragraph(out += '\n', describe_status(sharing));
    return;
  }
  double share = 0;
  for (const SharingRow& row : sharing.lines) share += row.share;
  append_paragraph(
      out += '\n',
      fmt::format("Shared cache lines: {}, with {} of the total; --sharing lists them.",
                  format_count(sharing.lines.size()), percent(share)));
}

void add_offset_counts(MemberWriter& out, const SharedOffset& offset) {
  out.add_number("offset", offset.offset);
  out.add("width", offset.width != 0 ? number_cell(offset.width) : Cell{});
  out.add_text("field", offset.field);
  out.add_number("reads", offset.reads);
  out.add_number("writes", offset.writes);
  out.add_number("hitm", offset.hitm);
}

// One row for each offset of each line.
void print_sharing_rows(const Report& report, const Format& format, Output& output) {
  const std::span<const SharingRow> lines = report.sharing->listed();
  using Row = std::pair<const SharingRow*, const SharedOffset*>;
  std::vector<Row> rows;
  for (const SharingRow& line : lines) {
    for (const SharedOffset& offset : line.offsets) rows.emplace_back(&line, &offset);
  }
  const bool has_inputs = !lines.empty() && !lines.front().input.empty();
  const SharingRow no_line{};
  const SharedOffset no_offset{};
  print_rows(format, output, rows, Row{&no_line, &no_offset},
             [&](MemberWriter& out, const Row& row) {
               const auto [line, offset] = row;
               if (has_inputs) out.add_text("input", line->input);
               out.add("line", hex_cell(line->line));
               out.add_text("pids", fmt::to_string(fmt::join(line->pids, " ")));
               out.add_text("object", offset->object);
               out.add_text("verdict", name_of(line->verdict));
               out.add_fraction("share", line->share);
               add_offset_counts(out, *offset);
               out.add_text("tids", fmt::to_string(fmt::join(offset->tids, " ")));
               add_place(out, offset->code.empty() ? nullptr : &offset->code.front().place);
             });
}

void add_shared_offset(JsonWriter& json, const SharedOffset& offset) {
  add_offset_counts(json, offset);
  json.add_numbers("tids", offset.tids);
  json.add_text("object", offset.object);
  add_accessed(json, offset.accessed);
  json.add_text("verdict", offset.verdict ? name_of(*offset.verdict) : "");
  json.add_objects("code", offset.code, [&](const SharingCode& code) {
    add_place(json, &code.place);
    json.add_number("samples", code.samples);
    json.add_number("writes", code.writes);
  });
}

void add_sharing(JsonWriter& json, std::string_view key, std::span<const SharingRow> rows) {
  json.add_objects(key, rows, [&](const SharingRow& row) {
    if (!row.input.empty()) json.add_text("input", row.input);
    json.add("line", hex_cell(row.line));
    json.add_number("bytes", row.bytes);
    json.add_boolean("pair", row.is_pair);
    json.add_numbers("pids", row.pids);
    json.add_text("object", row.object);
    json.add_text("verdict", name_of(row.verdict));
    json.add_objects("offsets", row.offsets,
                     [&](const SharedOffset& offset) { add_shared_offset(json, offset); });
    json.add_objects("threads", row.threads, [&](const SharingThread& thread) {
      json.add_number("pid", thread.pid);
      json.add_number("tid", thread.tid);
      json.add_text("comm", thread.name);
      json.add("line", hex_cell(thread.line));
    });
    add_tally(json, row.tally, row.share);
    json.add_number("meetings", row.meetings);
    json.add_text("finding", describe_sharing(row));
  });
}

void add_sharing_json(JsonWriter& json, const Report& report) {
  if (!report.sharing) return;
  json.add_texts("findings", list_findings(report));
  const bool is_subject = report.subject == ReportRequest::Subject::sharing;
  add_sharing(json, is_subject ? "rows" : "sharing", report.sharing->listed());
  json.add_text("sharing_status", name_of(report.sharing->status));
  json.add_text("sharing_note", describe_status(*report.sharing));
}

}  // namespace

const Topic sharing_topic{.subject = ReportRequest::Subject::sharing,
                          .append_text = append_sharing,
                          .print_rows = print_sharing_rows,
                          .add_json = add_sharing_json,
                          .advise = advise_on_sharing,
                          .append_summary = append_sharing_summary};

}  // namespace addrtop
