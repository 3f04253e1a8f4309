// A report for people.
#include <fmt/format.h>

#include <cmath>
#include <map>

#include "model/text.h"
#include "model/units.h"
#include "views/branch_text.h"
#include "views/estimate_text.h"
#include "views/member_text.h"
#include "views/report_view.h"
#include "views/sharing_wording.h"
#include "views/summary.h"
#include "views/text_table.h"
#include "views/topic.h"

namespace addrtop {
namespace {

// How a row shows its members: one beside its object, or several on lines of their own.
struct ShownMembers {
  std::string beside;
  std::vector<const MemberRow*> below;
};

ShownMembers shown_members(const ReportTable& table, const ReportRow& row) {
  const MemberRow* hottest = row.hottest_member();
  if (hottest == nullptr || row.has_named_object() ||
      std::ranges::any_of(table.columns, names_access))
    return {};
  ShownMembers shown{printable(hottest->hottest.accessed.member), {}};
  if (hottest->share >= dominant_member_share) return shown;
  for (const MemberRow& member : row.members) {
    if (!member.hottest.accessed.member.empty() && member.share * row.share >= least_listed_share)
      shown.below.push_back(&member);
  }
  keep_first(shown.below, most_listed_members);
  shown.beside =
      shown.below.empty() && hottest->share >= least_leading_share ? shown.beside + ", ..." : "";
  return shown;
}

using LatencyColumn = std::pair<const char*, u64 LatencySummary::*>;

constexpr std::size_t share_bar_width = 10;
constexpr std::size_t histogram_bar_width = 40;
constexpr std::size_t rows_of_side_table = 5;

class TablePrinter {
 public:
  TablePrinter(const Report& report, std::string& out) : report_(report), out_(out) {}

  void print() {
    const Topic* topic = topic_of(report_.subject);
    if (topic == nullptr) append_findings(out_, report_);
    print_heading();
    if (report_.outcome.totals.kept == 0) {
      line("");
      line(explain_emptiness(report_.info, report_.outcome));
      return;
    }
    if (report_.branches) return print_branches(*report_.branches);
    topic != nullptr ? topic->append_text(out_, report_) : print_ranking();
    append_advice(out_, list_advice(report_));
  }

 private:
  void print_ranking() {
    print_table(ranking_title(report_, "Ranked", report_.ranking.rows.size()), report_.ranking);
    if (report_.ranks) print_rank_spreads(*report_.ranks, report_.ranking);
    if (report_.time) {
      print_unaddressed(report_.time->unaddressed);
      print_kernel_functions(*report_.time);
    }
    if (report_.latency) print_histogram(*report_.latency);
    print_table("By level", report_.levels);
    print_table("By kind of fault, where it is known", report_.faults);
    for (const Topic* topic : topics) {
      if (topic->append_summary != nullptr) topic->append_summary(out_, report_);
    }
  }

  void line(std::string_view text) {
    append_printable(out_, text);
    out_ += '\n';
  }

  void print_titled(std::string_view title, const TextTable& table) {
    out_ += '\n';
    line(title);
    table.append_to(out_);
  }

  [[nodiscard]] std::string latency(u64 value) const {
    return format_latency(value, report_.info.latency_unit);
  }

  void print_unaddressed(std::span<const InstructionRow> rows) {
    if (rows.empty()) return;
    rows = rows.first(std::min(rows.size(), rows_of_side_table));
    const bool is_named = std::ranges::any_of(rows, [](const InstructionRow& row) {
      return !row.place.function.empty() || !row.place.binary.empty();
    });
    const bool has_members = std::ranges::any_of(
        rows, [](const InstructionRow& row) { return !row.place.accessed.member.empty(); });
    TextTable table;
    table.add_columns(Column::right, {"SHARE", "SAMPLES"});
    table.add_columns(Column::left, {"REASON"});
    if (has_members) table.add_columns(Column::name, {"MEMBER"});
    if (is_named) table.add_columns(Column::name, {"FUNCTION"});
    table.add_columns(Column::name, {"INSTRUCTION"});
    if (is_named) table.add_columns(Column::spare, {"IP"});
    for (const InstructionRow& row : rows) {
      table.add_cell(percent(row.share));
      table.add_cell(format_count(row.tally.samples));
      table.add_name(recovery_name(row.recovery));
      if (has_members)
        table.add_member(row.place.accessed.member.empty() ? "-" : "",
                         printable(row.place.accessed.member));
      if (is_named) table.add_name(row.place.function);
      table.add_name(describe_place(row.place));
      if (is_named) table.add_cell(fmt::format("{:#x}", row.place.ip));
    }
    print_titled("The hottest instructions without an address", table);
  }

  void print_kernel_functions(const TimeReport& time) {
    const std::span<const KernelRow> rows = time.kernel_functions;
    if (rows.empty()) return;
    TextTable table;
    table.add_columns(Column::right, {"SHARE", "SAMPLES"});
    table.add_columns(Column::name, {"FUNCTION", "CALLER"});
    for (const KernelRow& row : rows.first(std::min(rows.size(), rows_of_side_table))) {
      table.add_cell(percent(time.share(row.tally)));
      table.add_cell(format_count(row.tally.samples));
      table.add_name(row.function);
      table.add_name(row.caller);
    }
    print_titled("The hottest functions in the kernel, with the user function that called in",
                 table);
  }

  void print_branches(const std::vector<BranchRow>& rows) {
    TextTable table;
    table.add_columns(Column::right, {"SHARE"});
    table.add_columns(Column::left, {""});
    table.add_columns(Column::right, {"COUNT", "MISPREDICTED", "MEAN CYCLES"});
    table.add_columns(Column::left, {"PID", "FROM", "TO", "IN THE CODE"});
    for (const BranchRow& row : rows) {
      table.add_cell(percent(row.share));
      table.add_cell(share_bar(row.share, share_bar_width));
      table.add_cell(format_count(row.count));
      table.add_cell(row.mispredicted ? format_count(*row.mispredicted) : "-");
      table.add_cell(row.cycles ? fmt::format("{:.1f}", static_cast<double>(*row.cycles) /
                                                            static_cast<double>(row.timed))
                                : "-");
      table.add_cell(row.pid ? std::to_string(*row.pid) : "-");
      for (const auto& address : {row.from.address, row.to.address})
        table.add_cell(address ? fmt::format("{:#x}", *address) : "-");
      std::string named;
      append_named_branch(named, row.from, row.to);
      table.add_cell(named);
    }
    print_titled(ranking_title(report_, "Branches ranked", rows.size()), table);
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
    if (const std::string coverage = describe_coverage(report_.outcome.totals); !coverage.empty())
      line(coverage);
    if (!report_.time || report_.outcome.totals.kept == 0) return;
    for (const std::string& sentence : describe_time(*report_.time))
      append_paragraph(out_, sentence);
  }

  [[nodiscard]] std::string key_text(Field field, const Cell& cell) const {
    if (cell.kind == Cell::Kind::number && info_of(field).shape == Shape::size)
      return format_size(cell.number);
    if (cell.kind == Cell::Kind::number && field == Field::time) {
      return fmt::format("+{:g} s", static_cast<double>(cell.number - report_.first_time) / 1e9);
    }
    std::string text;
    append_cell(text, cell);
    return text;
  }

  // The rows of the default keys have three names each, which leave little room for numbers.
  [[nodiscard]] std::vector<LatencyColumn> latency_columns(const ReportTable& source) const {
    if (!report_.latency) return {};
    const bool cycles = report_.info.latency_unit == LatencyUnit::cycles;
    const LatencyColumn sum{cycles ? "CYCLES" : "LATENCY", &LatencySummary::sum};
    const LatencyColumn median{"P50", &LatencySummary::p50};
    const LatencyColumn tail{"P99", &LatencySummary::p99};
    if (source.has_details) return {report_.sort == SortBy::latency ? sum : median, tail};
    return {sum, median, tail, {"MAX", &LatencySummary::max}};
  }

  static void add_key_columns(TextTable& table, const ReportTable& source) {
    for (const Field column : source.columns) {
      const bool is_name = has_names(column) && (names_data(column) || names_code(column));
      table.add_columns(is_name ? Column::name : Column::left, {upper_case(name_of(column))});
    }
  }

  void add_keys(TextTable& table, const ReportTable& source, const ReportRow& row,
                std::string_view member) const {
    const u32 recovery = row.code.empty() ? 0 : row.code.front().recovery;
    for (std::size_t column = 0; column < source.columns.size(); ++column) {
      const Field field = source.columns[column];
      std::string text = key_text(field, row.cells[column]);
      if (field == Field::pid && !contains(source.columns, Field::comm) &&
          !row.process_name.empty()) {
        append_printable(text += ' ', row.process_name);
      }
      if (field == Field::object && row.cells[column].text.empty() && recovery != 0 &&
          !at_is_recovered(recovery)) {
        text = at_is_of_kernel(recovery) ? "(in the kernel)" : no_address_text;
      }
      if (field == Field::member || field == Field::type) {
        table.add_member("", std::move(text));
      } else {
        table.add_member(std::move(text), std::string(field == Field::object ? member : ""));
      }
    }
  }

  static void add_details(TextTable& table, const ReportRow& row) {
    table.add_name(row.code.empty() ? "" : describe_place(row.code.front().place));
    table.add_name(row.code.empty() ? "" : fmt::format("{:#x}", row.code.front().place.ip));
    table.add_cell(row.lines ? format_count(row.lines->lines) : "-");
    table.add_cell(std::string(row.lines ? name_of(row.lines->spread) : ""));
  }

  static void add_footprint_cells(TextTable& table, const ReportRow& row, std::size_t columns) {
    if (columns > 0) table.add_cell(row.footprint ? describe_estimate(row.footprint->pages) : "-");
    if (columns > 1) table.add_name(row.fits);
  }

  // The footprint and the cache that fits are shown if a row has them.
  static std::size_t footprint_columns(const ReportTable& source) {
    if (std::ranges::any_of(source.rows, [](const ReportRow& row) { return !row.fits.empty(); }))
      return 2;
    const auto has_one = [](const ReportRow& row) { return row.footprint.has_value(); };
    return std::ranges::any_of(source.rows, has_one) ? 1 : 0;
  }

  static void add_member_line(TextTable& table, const ReportTable& source, const ReportRow& row,
                              const MemberRow& member, std::size_t latency_columns) {
    table.add_cell(percent(member.share * row.share));
    table.add_cell("");
    table.add_cell(format_count(member.tally.samples));
    table.add_blanks(latency_columns + (source.has_inputs ? 1 : 0));
    for (const Field column : source.columns)
      table.add_member(
          "", column == Field::object ? "  " + printable(member.hottest.accessed.member) : "");
    table.add_name(describe_place(member.hottest));
    table.add_name(fmt::format("{:#x}", member.hottest.ip));
    table.add_blanks(2 + footprint_columns(source));
  }

  void print_table(const std::string& title, const ReportTable& source) {
    if (source.rows.empty()) return;
    const std::vector<LatencyColumn> latencies = latency_columns(source);
    const std::size_t footprints = footprint_columns(source);
    TextTable table;
    table.add_columns(Column::right, {"SHARE"});
    table.add_columns(Column::left, {""});
    table.add_columns(Column::right, {"SAMPLES"});
    for (const auto& [heading, member] : latencies) table.add_columns(Column::right, {heading});
    if (source.has_inputs) table.add_columns(Column::name, {"INPUT"});
    add_key_columns(table, source);
    if (source.has_details) {
      table.add_columns(Column::name, {"HOTTEST"});
      table.add_columns(Column::spare, {"IP"});
      // A footprint says more than these two, so they make way for it.
      table.add_columns(footprints != 0 ? Column::spare : Column::right, {"LINES"});
      table.add_columns(footprints != 0 ? Column::spare : Column::left, {""});
    }
    if (footprints > 0) table.add_columns(Column::right, {"FOOTPRINT"});
    if (footprints > 1) table.add_columns(Column::left, {"FITS"});

    for (const ReportRow& row : source.rows) {
      table.add_cell(percent(row.share));
      table.add_cell(share_bar(row.share, share_bar_width));
      table.add_cell(format_count(row.samples));
      for (const auto& [heading, member] : latencies)
        table.add_cell(row.latency ? latency(*row.latency.*member) : "-");
      if (source.has_inputs) table.add_name(row.input);
      const ShownMembers members = shown_members(source, row);
      add_keys(table, source, row, members.beside);
      if (source.has_details) add_details(table, row);
      add_footprint_cells(table, row, footprints);
      for (const MemberRow* member : members.below)
        add_member_line(table, source, row, *member, latencies.size());
    }
    print_titled(title, table);
  }

  [[nodiscard]] std::string measure_text(double measure) const {
    const auto whole = static_cast<u64>(std::min(std::round(measure), 0x1p63));
    if (report_.sort == SortBy::latency) return latency(whole);
    if (report_.time) return format_time(whole);
    const bool needs_fraction = measure < 100 && measure != std::round(measure);
    return needs_fraction ? fmt::format("{:.3g}", measure) : format_count(whole);
  }

  // A table of its own, since the ranking has no room for four more columns.
  void print_rank_spreads(const ComparedRanks& ranks, const ReportTable& source) {
    TextTable table;
    table.add_columns(Column::right, {"LEAST", "MEAN", "MOST"});
    table.add_columns(Column::left, {"OUTLIER"});
    const auto add_spread = [&](const RankSpread& spread) {
      for (const double measure : {spread.least, spread.mean, spread.most})
        table.add_cell(measure_text(measure));
      const auto outlier = spread.outlier();
      const char* side = spread.has_low_outlier() ? "least" : "most";
      table.add_cell(outlier ? fmt::format("rank {} ({})", *outlier, side) : "-");
    };
    if (source.has_rank_spreads) add_key_columns(table, source);
    add_spread(ranks.whole);
    if (source.has_rank_spreads) {
      table.add_cell("(all rows)");
      table.add_blanks(source.columns.size() - 1);
      for (const ReportRow& row : source.rows) {
        add_spread(row.over_ranks);
        add_keys(table, source, row, shown_members(source, row).beside);
      }
    }
    std::string_view measure = report_.whole.weight == report_.whole.samples ? "Samples" : "Events";
    if (report_.time) measure = "Time";
    if (report_.sort == SortBy::latency) measure = "Latency";
    print_titled(fmt::format("{} in each of {} ranks", measure, format_count(ranks.count)), table);
  }

  // One line for each power of two.
  void print_histogram(const LatencySummary& summary) {
    std::map<u32, u64> octaves;
    u64 tallest = 0;
    for (const auto [bucket, samples] : report_.histogram) {
      tallest = std::max(tallest, octaves[at_log2(at_bucket_floor(bucket))] += samples);
    }
    TextTable table;
    table.add_columns(Column::right, {"FROM", "SAMPLES"});
    table.add_columns(Column::left, {""});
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
    print_titled(fmt::format("Latency histogram{}: p50 {}, p99 {}, max {}",
                             report_.info.latency_unit == LatencyUnit::cycles ? ", in cycles" : "",
                             latency(summary.p50), latency(summary.p99), latency(summary.max)),
                 table);
  }

  const Report& report_;
  std::string& out_;
};

}  // namespace

void print_report_table(const Report& report, Output& output) {
  TablePrinter(report, output.text()).print();
}

}  // namespace addrtop
