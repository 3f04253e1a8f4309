// Annotated functions, in each format.
#include <fmt/format.h>

#include "analysis/layout/annotation.h"
#include "views/access_counts.h"
#include "views/topic.h"

namespace addrtop {
namespace {

std::string describe_source_line(const AnnotatedFunction& function,
                                 const AnnotatedInstruction& row) {
  std::string text(row.srcline);
  if (row.function != function.name)
    text += fmt::format(" in {}", shorten_name(row.function, name_width_in_prose));
  return row.source.empty() ? text : fmt::format("{}  {}", text, row.source);
}

// The source lines run across the columns, so the table is made first and they are put in after.
void append_listing(std::string& out, const AnnotatedFunction& function, const Report& report) {
  const bool has_latency = function.tally.timed != 0;
  const bool has_code =
      std::ranges::any_of(function.instructions, [](const auto& row) { return !row.text.empty(); });
  TextTable table;
  table.add_columns(Column::right, {"SHARE", "SAMPLES"});
  if (has_latency) table.add_columns(Column::right, {"LATENCY"});
  table.add_columns(Column::right, {"ADDRESS"});
  if (has_code) table.add_columns(Column::name, {"INSTRUCTION"});
  table.add_columns(Column::name, {"MEMBER"});
  for (const AnnotatedInstruction& row : function.instructions) {
    const Tally& tally = row.counts.tally;
    table.add_cell(tally.samples != 0 ? percent(row.share) : "");
    table.add_cell(tally.samples != 0 ? format_count(tally.samples) : "");
    if (has_latency) table.add_cell(mean_latency_text(tally, report.info.latency_unit));
    table.add_cell(fmt::format("{:#x}", row.address));
    if (has_code) table.add_name(row.text);
    // Without DWARF the member is an offset, which the instruction shows already.
    table.add_member("",
                     has_code && row.accessed.type.empty() ? "" : printable(row.accessed.member));
  }
  std::string text;
  table.append_to(text);
  const std::vector<std::string_view> lines = split_at(text, "\n");
  out.append(lines[0]) += '\n';
  const std::string indent(lines[1].find("0x"), ' ');
  std::string_view shown_line;
  for (std::size_t index = 0; index < function.instructions.size(); ++index) {
    const AnnotatedInstruction& row = function.instructions[index];
    if (row.follows_gap) out += indent + "...\n";
    if (has_code && !row.srcline.empty() && std::exchange(shown_line, row.srcline) != row.srcline)
      out += indent + printable(describe_source_line(function, row)) + '\n';
    out.append(lines[index + 1]) += '\n';
  }
}

std::vector<std::string> notes_on(const AnnotatedFunction& function) {
  std::vector<std::string> notes = function.notes;
  if (function.unlisted_share > 0) {
    notes.push_back(fmt::format("The instructions that are left out have {} of its samples.",
                                whole_percent(function.unlisted_share)));
  }
  return notes;
}

void append_annotation(std::string& out, const Report& report) {
  const std::vector<AnnotatedFunction>& functions = report.annotation->functions;
  out += '\n';
  if (functions.empty()) return append_paragraph(out, "No sample tells its instruction.");
  append_paragraph(out, ranking_title(report, "Functions, ranked", functions.size()) +
                            ". An instruction's share is of its function.");
  for (const AnnotatedFunction& function : functions) {
    out += '\n';
    append_paragraph(
        out, fmt::format("{} {}{}{}", percent(function.share), function.name,
                         function.binary.empty() ? "" : " in ", file_name_of(function.binary)));
    if (!function.instructions.empty()) append_listing(out, function, report);
    for (const std::string& note : notes_on(function)) append_paragraph(out, note);
  }
}

void add_annotated_instruction(MemberWriter& out, const AnnotatedInstruction& row) {
  out.add("address", hex_cell(row.address));
  out.add_text("instruction", row.text);
  out.add_text("srcline", row.srcline);
  out.add_text("source", row.source);
  add_accessed(out, row.accessed);
  add_access_counts(out, row.counts, row.share);
}

void print_annotation_rows(const Report& report, const Format& format, Output& output) {
  using Row = std::pair<const AnnotatedFunction*, const AnnotatedInstruction*>;
  std::vector<Row> rows;
  for (const AnnotatedFunction& function : report.annotation->functions) {
    for (const AnnotatedInstruction& instruction : function.instructions)
      rows.emplace_back(&function, &instruction);
  }
  const AnnotatedFunction no_function{};
  const AnnotatedInstruction no_instruction{};
  print_rows(format, output, rows, Row{&no_function, &no_instruction},
             [](MemberWriter& out, const Row& row) {
               out.add_text("function", row.first->name);
               out.add_text("binary", row.first->binary);
               out.add_fraction("function_share", row.first->share);
               add_annotated_instruction(out, *row.second);
             });
}

void add_annotation_json(JsonWriter& json, const Report& report) {
  if (!report.annotation) return;
  const bool is_subject = report.subject == ReportRequest::Subject::annotation;
  json.add_objects(is_subject ? "rows" : "annotation", report.annotation->functions,
                   [&](const AnnotatedFunction& function) {
                     json.add_text("function", function.name);
                     json.add_text("binary", function.binary);
                     add_tally(json, function.tally, function.share);
                     json.add_fraction("unlisted_share", function.unlisted_share);
                     json.add_texts("notes", notes_on(function));
                     json.add_objects("instructions", function.instructions,
                                      [&](const AnnotatedInstruction& row) {
                                        add_annotated_instruction(json, row);
                                        json.add_text("function", row.function);
                                        json.add_boolean("follows_gap", row.follows_gap);
                                      });
                   });
}

}  // namespace

const Topic annotation_topic{.subject = ReportRequest::Subject::annotation,
                             .append_text = append_annotation,
                             .print_rows = print_annotation_rows,
                             .add_json = add_annotation_json};

}  // namespace addrtop
