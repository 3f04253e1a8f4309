// The layouts of the hottest types, in each format.
#include <fmt/format.h>

#include "views/access_counts.h"
#include "views/layout_wording.h"
#include "views/topic.h"

namespace addrtop {
namespace {

std::string offset_text(const layout::Field& field) {
  if (field.kind != layout::Field::Kind::bits) return std::to_string(field.start());
  return fmt::format("{}:{}", field.start(), field.first_bit % 8);
}

std::string size_text(const layout::Field& field) {
  if (field.kind == layout::Field::Kind::bits) return fmt::format(":{}", field.bits);
  return field.kind == layout::Field::Kind::flexible ? "any" : std::to_string(field.bits / 8);
}

class LayoutTable {
 public:
  LayoutTable(const TypeLayout& type, const Report& report)
      : type_(type), line_size_(report.layouts->line_size), unit_(report.info.latency_unit) {
    table_.add_columns(Column::right, {"OFFSET", "SIZE"});
    table_.add_columns(Column::name, {"MEMBER"});
    table_.add_columns(Column::right, {"SHARE", "READS", "WRITES"});
    if (has_latency()) table_.add_columns(Column::right, {"LATENCY"});
    table_.add_columns(Column::right, {"THREADS"});
    table_.add_columns(Column::name, {"FUNCTIONS"});
  }

  void append_to(std::string& out) && {
    const layout::Record& record = type_.record;
    u64 line = 0;
    for (std::size_t index = 0; index < record.fields.size(); ++index) {
      const layout::Field& field = record.fields[index];
      if (std::exchange(line, field.start() / line_size_) != field.start() / line_size_)
        add_row("", "", fmt::format("--- line {} ---", line), nullptr);
      const std::string_view note = field.kind == layout::Field::Kind::base ? " (base)" : "";
      add_row(offset_text(field), size_text(field), fmt::format("{}{}", field.declaration, note),
              &type_.fields[index].whole, type_.fields[index].is_used);
      for (const MemberUse& part : type_.fields[index].parts)
        add_row("", "", fmt::format("  {}", part.member.substr(type_.name.size())), &part);
      if (const u64 hole = hole_after(record, index); hole != 0)
        add_row("", std::to_string(hole), "(hole)", nullptr);
    }
    if (type_.unplaced.counts.tally.samples != 0)
      add_row("", "", "(any of several)", &type_.unplaced);
    table_.append_to(out);
  }

 private:
  [[nodiscard]] bool has_latency() const { return type_.tally.timed != 0; }

  void add_row(std::string offset, std::string size, const std::string& name, const MemberUse* use,
               bool is_used = false) {
    constexpr std::size_t most_functions = 2;
    table_.add_cell(std::move(offset));
    table_.add_cell(std::move(size));
    table_.add_name(name);
    if (use == nullptr || use->counts.tally.samples == 0) {
      table_.add_cell(is_used ? "used" : "");
      return table_.add_blanks(has_latency() ? 5 : 4);
    }
    const AccessCounts& counts = use->counts;
    table_.add_cell(percent(use->share));
    table_.add_cell(counts.has_operations() ? format_count(counts.reads) : "-");
    table_.add_cell(counts.has_operations() ? format_count(counts.writes) : "-");
    if (has_latency()) table_.add_cell(mean_latency_text(counts.tally, unit_));
    table_.add_cell(use->threads != 0 ? format_count(use->threads) : "-");
    const std::size_t shown = std::min(most_functions, use->functions.size());
    const std::size_t more = use->functions.size() - shown;
    table_.add_name(fmt::format("{}{}", fmt::join(std::span(use->functions).first(shown), ", "),
                                more != 0 ? fmt::format(" +{}", more) : ""));
  }

  const TypeLayout& type_;
  u64 line_size_;
  LatencyUnit unit_;
  TextTable table_;
};

void append_layouts(std::string& out, const Report& report) {
  const std::vector<TypeLayout>& types = report.layouts->types;
  out += '\n';
  if (types.empty()) return append_paragraph(out, explain_lack_of_layouts(*report.layouts));
  append_paragraph(out,
                   ranking_title(report, "Types, ranked", types.size()) +
                       ". A member's share is of its type; \"used\" marks one that the sampled "
                       "code accesses without waiting.");
  for (const TypeLayout& type : types) {
    out += '\n';
    append_paragraph(out, fmt::format("{} {}", percent(type.share), describe_layout(type)));
    LayoutTable(type, report).append_to(out);
    for (const layout::Proposal& proposal : type.proposals) {
      out += '\n';
      append_paragraph(
          out, fmt::format("{}: {}", name_of(proposal.kind), describe_proposal(type, proposal)));
      for (const std::string& line : source_of(proposal))
        out += fmt::format("    {}\n", printable(line));
    }
    if (const std::string prospects = describe_prospects(type, report); !prospects.empty())
      append_paragraph(out, prospects);
  }
}

void add_member_use(MemberWriter& out, const MemberUse& use) {
  add_access_counts(out, use.counts, use.share);
  const bool knows_threads = use.threads != 0 || use.counts.tally.samples == 0;
  out.add("threads", knows_threads ? number_cell(use.threads) : Cell{});
}

void add_field(MemberWriter& out, const TypeLayout& type, std::size_t index, u64 line_size) {
  const layout::Field& field = type.record.fields[index];
  const bool is_bits = field.kind == layout::Field::Kind::bits;
  out.add_text("name", field.name);
  out.add_text("declaration", field.declaration);
  out.add_number("offset", field.start());
  out.add("size", field.kind != layout::Field::Kind::flexible
                      ? number_cell(field.end() - field.start())
                      : Cell{});
  out.add("bit_offset", is_bits ? number_cell(field.first_bit % 8) : Cell{});
  out.add("bits", is_bits ? number_cell(field.bits) : Cell{});
  out.add_number("line", field.start() / line_size);
  out.add_number("hole_after", hole_after(type.record, index));
  out.add_boolean("used", type.fields[index].is_used);
  add_member_use(out, type.fields[index].whole);
}

void print_layout_rows(const Report& report, const Format& format, Output& output) {
  using Row = std::pair<const TypeLayout*, std::size_t>;
  std::vector<Row> rows;
  for (const TypeLayout& type : report.layouts->types) {
    for (std::size_t field = 0; field < type.fields.size(); ++field)
      rows.emplace_back(&type, field);
  }
  TypeLayout no_type{};
  no_type.record.fields.resize(1);
  no_type.fields.resize(1);
  print_rows(format, output, rows, Row{&no_type, 0}, [&](MemberWriter& out, const Row& row) {
    const auto [type, field] = row;
    out.add_text("type", type->name);
    out.add_fraction("type_share", type->share);
    add_field(out, *type, field, report.layouts->line_size);
    out.add_text("functions", fmt::to_string(fmt::join(type->fields[field].whole.functions, "; ")));
  });
}

void add_functions(JsonWriter& json, const MemberUse& use) {
  json.add_texts("functions", std::vector<std::string>(use.functions.begin(), use.functions.end()));
}

void add_type_layout(JsonWriter& json, const TypeLayout& type, const Report& report) {
  json.add_text("type", type.name);
  json.add_text("binary", type.binary);
  json.add_text("declared_at", type.record.declared_at);
  json.add_number("size", type.record.size);
  json.add_number("alignment", type.record.alignment);
  add_tally(json, type.tally, type.share);
  json.add_fraction("unplaced_share", type.unplaced.share);
  std::size_t index = 0;
  json.add_objects("members", type.fields, [&](const FieldUse& field) {
    add_field(json, type, index++, report.layouts->line_size);
    add_functions(json, field.whole);
    json.add_objects("parts", field.parts, [&](const MemberUse& part) {
      json.add_text("member", part.member);
      add_member_use(json, part);
      add_functions(json, part);
    });
  });
  json.add_objects("proposals", type.proposals, [&](const layout::Proposal& proposal) {
    json.add_text("kind", name_of(proposal.kind));
    json.add_text("text", describe_proposal(type, proposal));
    json.add_number("size", proposal.record.size);
    json.add_fraction("lines_before", proposal.lines_before);
    json.add_fraction("lines_after", proposal.lines_after);
    // The page cuts the lists of add_texts(), which would spoil a declaration.
    json.open("declaration", '[');
    for (const std::string& line : source_of(proposal)) json.add_text({}, line);
    json.close(']');
  });
  json.add_text("note", describe_prospects(type, report));
}

void add_layouts_json(JsonWriter& json, const Report& report) {
  if (!report.layouts || !report.layouts->is_listed) return;
  const bool is_subject = report.subject == ReportRequest::Subject::layouts;
  json.add_objects(is_subject ? "rows" : "layouts", report.layouts->types,
                   [&](const TypeLayout& type) { add_type_layout(json, type, report); });
}

}  // namespace

const Topic layout_topic{.subject = ReportRequest::Subject::layouts,
                         .append_text = append_layouts,
                         .print_rows = print_layout_rows,
                         .add_json = add_layouts_json,
                         .advise = advise_on_layouts};

}  // namespace addrtop
