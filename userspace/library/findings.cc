#include "library/findings.h"

#include "library/callback_sink.h"
#include "model/nodes.h"
#include "model/text.h"
#include "views/report_view.h"
#include "views/summary.h"
#include "views/text_table.h"

namespace addrtop::library {
namespace {

constexpr std::size_t printed_rows = 20;

void append_accesses(const std::vector<addrtop_accesses>& accesses, LatencyUnit unit,
                     std::string& out) {
  if (accesses.empty()) return;
  TextTable table;
  table.add_columns(Column::left, {"LEVEL"});
  table.add_columns(Column::right, {"NODE", "SAMPLES", "READS", "WRITES", "MEAN LATENCY"});
  for (const addrtop_accesses& row : accesses) {
    table.add_cell(row.level != nullptr ? row.level : "-");
    table.add_cell(row.node >= 0 ? std::to_string(row.node) : "-");
    table.add_cell(format_count(row.samples));
    for (const u64 count : {row.reads, row.writes})
      table.add_cell(row.reads + row.writes != 0 ? format_count(count) : "-");
    table.add_cell(row.timed != 0 ? format_latency(row.latency_sum / row.timed, unit) : "-");
  }
  out += "\nBy level and NUMA node\n";
  table.append_to(out);
}

}  // namespace

addrtop_totals portable_totals(const Totals& totals) {
  return {.size = sizeof(addrtop_totals),
          .flags = 0,
          .seen = totals.seen(),
          .filtered = totals.filtered,
          .kept = totals.kept,
          .lost = totals.lost,
          .throttled_ns = totals.throttled_ns,
          .lost_names = totals.lost_process_events};
}

Tallies::Tallies(const SamplerRequest& request, const RunInfo& info, std::size_t events,
                 const ProcessTable& processes)
    : info_(info),
      finds_nodes_(request.finds_nodes || info.extra.physical_address),
      bin_range_(request.bins),
      bins_(events, std::vector<u64>(request.bins ? request.bins->count : 0)) {
  if (request.grouping.keys.empty()) return;
  Grouping grouping = request.grouping;
  if (events > 1) grouping.keys.push_back(Field::event);
  ranking_.emplace(grouping, processes).begin(info);
}

void Tallies::on_samples(SampleBatch batch) {
  if (ranking_) ranking_->on_samples(batch);
  for (const Sample* each : batch) {
    const Sample& sample = *each;
    const u64 count = count_of(sample);
    const auto found = node_of(info_.host.nodes, sample);
    const int node = finds_nodes_ && found ? static_cast<int>(*found) : -1;
    addrtop_accesses& sums = accesses_[{sample.level - 1U, static_cast<u32>(node)}];
    sums.level = level_name(sample.level);
    sums.node = node;
    sums.samples += count;
    if ((sample.op & AT_OP_LOAD) != 0) sums.reads += count;
    if ((sample.op & AT_OP_STORE) != 0) sums.writes += count;
    if (has(sample, AT_HAS_LATENCY)) sums.timed += count;
    sums.latency_sum += latency_sum_of(sample);

    if (!bin_range_ || !has(sample, bin_range_->is_of_code ? AT_HAS_IP : AT_HAS_ADDR)) continue;
    const u64 address = bin_range_->is_of_code ? sample.ip : sample.addr;
    const u64 bin = (address - bin_range_->start) / bin_range_->size;
    if (address >= bin_range_->start && bin < bin_range_->count)
      bins_[sample.event < bins_.size() ? sample.event : 0][bin] += count;
  }
}

void Tallies::on_process_event(const ProcessEvent& event) {
  if (ranking_) ranking_->on_process_event(event);
}

Findings Tallies::findings(const Outcome& outcome) const {
  Findings findings;
  findings.totals = outcome.totals;
  findings.bins = bins_;
  for (const auto& [place, sums] : accesses_) findings.accesses.push_back(sums);
  std::string& text = findings.text;
  if (ranking_) {
    Report report = ranking_->report(info_, SortBy::samples, 0);
    report.outcome = outcome;
    add_rows(std::move(report), findings);
  } else {
    text = printable(describe_source(info_)) + '\n' + describe_totals(outcome.totals) + '\n';
  }
  append_accesses(findings.accesses, info_.latency_unit, text);
  for (const std::string& warning : list_warnings(outcome))
    text += "warning: " + printable(warning) + '\n';
  return findings;
}

void Tallies::add_rows(Report report, Findings& findings) const {
  findings.columns = report.ranking.columns;
  for (const ReportRow& row : report.ranking.rows) {
    const LatencySummary latency = row.latency.value_or(LatencySummary{});
    const auto event = bins_.size() > 1 ? std::ranges::find(info_.events, row.cells.back().text)
                                        : info_.events.begin();
    findings.rows.push_back({0, static_cast<u32>(event - info_.events.begin()), row.samples,
                             row.weight, latency.sum, latency.max, latency.p50, latency.p99});
    for (const Cell& cell : row.cells)
      findings.keys.push_back({cell.kind, cell.number, std::string(cell.text)});
  }
  keep_first(report.ranking.rows, printed_rows);
  report.levels = {};
  Output output(-1);
  print_report_table(report, output);
  findings.text = std::move(output.text());
}

}  // namespace addrtop::library
