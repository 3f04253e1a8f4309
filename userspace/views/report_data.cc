// A report for programs: JSON and CSV, which share their members.
#include "model/units.h"
#include "views/json_writer.h"
#include "views/report_view.h"
#include "views/summary.h"

namespace addrtop {
namespace {

constexpr auto latency_members = std::to_array<std::pair<std::string_view, u64 LatencySummary::*>>({
    {"latency_sum", &LatencySummary::sum},
    {"latency_max", &LatencySummary::max},
    {"latency_p50", &LatencySummary::p50},
    {"latency_p99", &LatencySummary::p99},
});

Cell latency_cell(const std::optional<LatencySummary>& latency, u64 LatencySummary::*member) {
  return latency ? number_cell(*latency.*member) : Cell{};
}

void add_latency(JsonWriter& json, const std::optional<LatencySummary>& latency) {
  for (const auto& [name, member] : latency_members) json.add(name, latency_cell(latency, member));
}

void add_table(JsonWriter& json, std::string_view key, const ReportTable& table, Output& output) {
  json.open(key, '[');
  for (const ReportRow& row : table.rows) {
    json.open({}, '{');
    for (std::size_t column = 0; column < table.columns.size(); ++column) {
      json.add(name_of(table.columns[column]), row.cells[column]);
    }
    json.add_number("samples", row.samples);
    add_latency(json, row.latency);
    json.add_number("weight", row.weight);
    json.add_fraction("share", row.share);
    json.close('}');
    output.flush_if_large();
  }
  json.close(']');
}

auto members_of(const BranchRow& row) {
  return std::to_array<std::pair<std::string_view, Cell>>(
      {{"pid", number_cell(row.pid)},
       {"from", {Cell::Kind::hex, row.from}},
       {"to", {Cell::Kind::hex, row.to}},
       {"count", number_cell(row.count)},
       {"mispredicted", number_cell(row.mispredicted)},
       {"cycles", number_cell(row.cycles)},
       {"weight", number_cell(row.weight)}});
}

void add_branches(JsonWriter& json, const std::vector<BranchRow>& rows, Output& output) {
  json.open("rows", '[');
  for (const BranchRow& row : rows) {
    json.open({}, '{');
    for (const auto& [name, cell] : members_of(row)) json.add(name, cell);
    json.add_fraction("share", row.share);
    json.close('}');
    output.flush_if_large();
  }
  json.close(']');
}

void print_branches_csv(const std::vector<BranchRow>& rows, Output& output) {
  std::string& out = output.text();
  for (const auto& [name, cell] : members_of({})) out.append(name) += ',';
  out += "share\n";
  for (const BranchRow& row : rows) {
    for (const auto& [name, cell] : members_of(row)) {
      append_cell(out, cell, Format::csv);
      out += ',';
    }
    fmt::format_to(std::back_inserter(out), "{:.6g}\n", row.share);
    output.flush_if_large();
  }
}

void add_histogram(JsonWriter& json, std::span<const BucketCount> buckets) {
  json.open("histogram", '[');
  for (const auto [bucket, samples] : buckets) {
    json.open({}, '{');
    json.add_number("min", at_bucket_floor(bucket));
    json.add_number("max", at_bucket_floor(bucket + 1) - 1);
    json.add_number("samples", samples);
    json.close('}');
  }
  json.close(']');
}

void add_totals(JsonWriter& json, const RunInfo& info, const Totals& totals) {
  json.open("totals", '{');
  json.add_number("seen", totals.seen());
  json.add_number("filtered", totals.filtered);
  json.add_number("kept", totals.kept);
  json.add_number("lost", totals.lost);
  json.close('}');
  const bool timed = info.latency_unit != LatencyUnit::none;
  json.add("filtered_latency_sum", timed ? number_cell(totals.filtered_latency_sum) : Cell{});
  json.add_number("skipped", totals.skipped);
  json.add_number("throttled_ns", totals.throttled_ns);
  json.add_number("lost_process_events", totals.lost_process_events);
}

void add_host(JsonWriter& json, const HostFacts& host) {
  json.open("host", '{');
  json.add_text("name", host.name);
  json.add_text("kernel", host.kernel);
  json.add_text("arch", host.arch);
  json.add_text("cpu_model", host.cpu_model);
  json.add("cpus", host.cpus != 0 ? number_cell(host.cpus) : Cell{});
  json.close('}');
}

}  // namespace

void print_report_json(const Report& report, Output& output) {
  const RunInfo& info = report.info;
  JsonWriter json(output.text());
  json.open({}, '{');
  json.add_text("source", info.source);
  json.add_text("path", info.path);
  json.add_text("latency_unit", name_of(info.latency_unit));
  json.add_boolean("complete", report.outcome.complete);
  add_totals(json, info, report.outcome.totals);
  json.add_text("replay_of", info.replay_of);
  json.add_text("target", info.target);
  json.add_texts("events", info.events);
  json.add_texts("filters", info.filters);
  json.add_text("hardware_filter", info.hardware_filter);
  add_host(json, info.host);
  json.add_texts("warnings", list_warnings(report.outcome));
  add_latency(json, report.latency);
  add_histogram(json, report.histogram);
  add_table(json, "levels", report.levels, output);
  add_table(json, "faults", report.faults, output);
  json.add_number("row_count", report.row_count);
  report.branches ? add_branches(json, *report.branches, output)
                  : add_table(json, "rows", report.ranking, output);
  json.close('}');
  output.text() += '\n';
}

void print_report_csv(const Report& report, Output& output) {
  if (report.branches) return print_branches_csv(*report.branches, output);
  std::string& out = output.text();
  for (const Field column : report.ranking.columns) out.append(name_of(column)) += ',';
  out += "samples,";
  for (const auto& [name, member] : latency_members) out.append(name) += ',';
  out += "weight,share\n";

  const auto add = [&out](const Cell& cell) {
    append_cell(out, cell, Format::csv);
    out += ',';
  };
  for (const ReportRow& row : report.ranking.rows) {
    for (const Cell& cell : row.cells) add(cell);
    add(number_cell(row.samples));
    for (const auto& [name, member] : latency_members) add(latency_cell(row.latency, member));
    fmt::format_to(std::back_inserter(out), "{},{:.6g}\n", row.weight, row.share);
    output.flush_if_large();
  }
}

}  // namespace addrtop
