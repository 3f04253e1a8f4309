// A report for people.
#include <fmt/format.h>

#include <map>

#include "model/text.h"
#include "model/units.h"
#include "views/report_view.h"
#include "views/summary.h"
#include "views/text_table.h"

namespace addrtop {
namespace {

using Align = TextTable::Align;

constexpr std::size_t share_bar_width = 10;
constexpr std::size_t histogram_bar_width = 40;

class TablePrinter {
 public:
  TablePrinter(const Report& report, std::string& out) : report_(report), out_(out) {}

  void print() {
    print_heading();
    if (report_.outcome.totals.kept == 0) {
      line("");
      line(explain_emptiness(report_.info, report_.outcome));
      return;
    }
    if (report_.branches) return print_branches(*report_.branches);
    print_table(ranking_title("Ranked", report_.ranking.rows.size()), report_.ranking);
    if (report_.latency) print_histogram(*report_.latency);
    print_table("By level", report_.levels);
    print_table("By kind of fault, where it is known", report_.faults);
  }

 private:
  void line(std::string_view text) {
    append_printable(out_, text);
    out_ += '\n';
  }

  [[nodiscard]] std::string latency(u64 value) const {
    return format_latency(value, report_.info.latency_unit);
  }

  [[nodiscard]] std::string ranking_title(std::string_view what, std::size_t shown) const {
    std::string title =
        fmt::format("{} by {}", what, report_.sort == SortBy::latency ? "latency" : "samples");
    if (shown != report_.row_count)
      title += fmt::format(": the first {} of {} rows", shown, format_count(report_.row_count));
    return title;
  }

  void print_branches(const std::vector<BranchRow>& rows) {
    TextTable table;
    table.add_column("SHARE", Align::right);
    table.add_column("", Align::left);
    for (const char* heading : {"COUNT", "MISPREDICTED", "MEAN CYCLES"})
      table.add_column(heading, Align::right);
    for (const char* heading : {"PID", "FROM", "TO"}) table.add_column(heading, Align::left);
    for (const BranchRow& row : rows) {
      table.add_cell(fmt::format("{:.1f}%", 100 * row.share));
      table.add_cell(share_bar(row.share, share_bar_width));
      table.add_cell(format_count(row.count));
      table.add_cell(row.mispredicted ? format_count(*row.mispredicted) : "-");
      table.add_cell(row.cycles ? fmt::format("{:.1f}", static_cast<double>(*row.cycles) /
                                                            static_cast<double>(row.timed))
                                : "-");
      table.add_cell(row.pid ? std::to_string(*row.pid) : "-");
      table.add_cell(fmt::format("{:#x}", row.from));
      table.add_cell(fmt::format("{:#x}", row.to));
    }
    line("");
    line(ranking_title("Branches ranked", rows.size()));
    table.append_to(out_);
  }

  void print_heading() {
    const RunInfo& info = report_.info;
    line(describe_source(info) + (info.target.empty() ? "" : ", target " + info.target));
    if (!info.filters.empty()) line(fmt::format("filter {}", fmt::join(info.filters, "; ")));
    line(describe_totals(report_.outcome.totals) +
         (report_.outcome.complete ? "" : " (the file is incomplete)"));
    if (const std::string filtered = describe_filtered(info, report_.outcome.totals);
        !filtered.empty())
      line(filtered);
  }

  [[nodiscard]] std::string key_text(Field field, const Cell& cell) const {
    if (cell.kind == Cell::Kind::number && field == Field::pagesize)
      return format_size(cell.number);
    if (cell.kind == Cell::Kind::number && field == Field::time) {
      return fmt::format("+{:g} s", static_cast<double>(cell.number - report_.first_time) / 1e9);
    }
    std::string text;
    append_cell(text, cell, Format::table);
    return text;
  }

  void print_table(const std::string& title, const ReportTable& source) {
    if (source.rows.empty()) return;
    const bool timed = report_.latency.has_value();
    const bool labels_pids = !contains(source.columns, Field::comm);
    TextTable table;
    table.add_column("SHARE", Align::right);
    table.add_column("", Align::left);
    table.add_column("SAMPLES", Align::right);
    if (timed) {
      const bool cycles = report_.info.latency_unit == LatencyUnit::cycles;
      for (const char* heading : {cycles ? "CYCLES" : "LATENCY", "P50", "P99", "MAX"})
        table.add_column(heading, Align::right);
    }
    for (const Field column : source.columns)
      table.add_column(upper_case(name_of(column)), Align::left);

    for (const ReportRow& row : source.rows) {
      table.add_cell(fmt::format("{:.1f}%", 100 * row.share));
      table.add_cell(share_bar(row.share, share_bar_width));
      table.add_cell(format_count(row.samples));
      for (const auto member : {&LatencySummary::sum, &LatencySummary::p50, &LatencySummary::p99,
                                &LatencySummary::max}) {
        if (timed) table.add_cell(row.latency ? latency(*row.latency.*member) : "-");
      }
      for (std::size_t column = 0; column < source.columns.size(); ++column) {
        std::string text = key_text(source.columns[column], row.cells[column]);
        if (source.columns[column] == Field::pid && labels_pids && !row.process_name.empty()) {
          append_printable(text += ' ', row.process_name);
        }
        table.add_cell(std::move(text));
      }
    }
    line("");
    line(title);
    table.append_to(out_);
  }

  // One line for each power of two.
  void print_histogram(const LatencySummary& summary) {
    std::map<u32, u64> octaves;
    u64 tallest = 0;
    for (const auto [bucket, samples] : report_.histogram) {
      tallest = std::max(tallest, octaves[at_log2(at_bucket_floor(bucket))] += samples);
    }
    TextTable table;
    table.add_column("FROM", Align::right);
    table.add_column("SAMPLES", Align::right);
    table.add_column("", Align::left);
    const u32 last = octaves.rbegin()->first;
    for (u32 octave = octaves.begin()->first; octave <= last; ++octave) {
      const u64 samples = octaves[octave];
      // A rare slow access is often the finding, so it never rounds to nothing.
      const double least = samples == 0 ? 0 : 0.5 / histogram_bar_width;
      table.add_cell(latency(u64{1} << octave));
      table.add_cell(format_count(samples));
      table.add_cell(
          share_bar(std::max(least, static_cast<double>(samples) / static_cast<double>(tallest)),
                    histogram_bar_width));
    }
    line("");
    line(fmt::format("Latency histogram{}: p50 {}, p99 {}, max {}",
                     report_.info.latency_unit == LatencyUnit::cycles ? ", in cycles" : "",
                     latency(summary.p50), latency(summary.p99), latency(summary.max)));
    table.append_to(out_);
  }

  const Report& report_;
  std::string& out_;
};

}  // namespace

void print_report_table(const Report& report, Output& output) {
  TablePrinter(report, output.text()).print();
}

}  // namespace addrtop
