#include <fmt/format.h>

#include <list>

#include "analysis/branch_ranking.h"
#include "analysis/ranking.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "symbols/named_processes.h"
#include "views/report_view.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

constexpr std::size_t default_top = 20;

// Describes several files as one run.
RunInfo merged_info(const std::list<FileRun>& files) {
  RunInfo merged = files.front().info();
  for (const FileRun& file : files) {
    const RunInfo& info = file.info();
    if (merged.latency_unit == LatencyUnit::none) merged.latency_unit = info.latency_unit;
    if (info.latency_unit != LatencyUnit::none && info.latency_unit != merged.latency_unit) {
      throw usage_error(
          fmt::format("{} has its latencies in {}, and an earlier file in {}", file.name(),
                      name_of(info.latency_unit), name_of(merged.latency_unit)),
          "report on them separately");
    }
    for (const auto member : {&RunInfo::source, &RunInfo::path, &RunInfo::replay_of,
                              &RunInfo::target, &RunInfo::hardware_filter}) {
      if (merged.*member != info.*member) merged.*member = "mixed";
    }
    for (const auto list : {&RunInfo::events, &RunInfo::filters}) {
      for (const std::string& item : info.*list) {
        if (std::ranges::count(merged.*list, item) == 0) (merged.*list).push_back(item);
      }
    }
    if (info.host.name != merged.host.name) merged.host = {};
    merged.extra.branches |= info.extra.branches;
    if (!merged.aggregated) merged.aggregated = info.aggregated;
  }
  return merged;
}

void check_request(const Options& options, const RunInfo& info) {
  if (options.ranks_branches && !options.keys.empty()) {
    throw usage_error("--branches has its own keys: from and to", "drop --by");
  }
  if (options.ranks_branches && !info.extra.has_branch_stacks()) {
    throw usage_error("--branches needs branch stacks, and these samples have none",
                      "record with -b or -j");
  }
  if (options.sort == SortBy::latency && info.latency_unit == LatencyUnit::none &&
      !options.ranks_branches) {
    throw usage_error("--sort latency needs latencies, and these samples have none",
                      "use --sort samples, or record with a source that has them");
  }
}

void print(const Report& report, Format format) {
  Output output(STDOUT_FILENO);
  if (format == Format::table) print_report_table(report, output);
  if (format == Format::json) print_report_json(report, output);
  if (format == Format::csv) print_report_csv(report, output);
  output.flush();

  // CSV has no place of its own for the source and the totals.
  if (format == Format::csv) {
    say(describe_source(report.info));
    say_outcome(report.info, report.outcome);
    return;
  }
  say_warnings(report.outcome);
  if (format == Format::json && report.outcome.totals.kept == 0) {
    say(explain_emptiness(report.info, report.outcome));
  }
}

int run_report(const Options& options) {
  std::list<FileRun> files;
  for (const std::string& path : options.inputs) files.emplace_back(path, options.filter);
  if (files.empty()) files.emplace_back(default_file, options.filter);
  const RunInfo info = merged_info(files);
  check_request(options, info);

  Fields keys = options.keys;
  if (keys.empty()) keys = info.aggregated ? info.aggregated->keys : Fields{Field::line};
  const Grouping grouping = grouping_for(options, keys, info);
  for (const FileRun& file : files) file.require(grouping);

  NamedProcesses named;
  ProcessTable& processes = named.table();
  Ranking ranking(grouping, processes);
  BranchRanking branches(ranking);
  Sink& sink = options.ranks_branches ? static_cast<Sink&>(branches) : ranking;
  for (FileRun& file : files) {
    named.begin(file.info(), false);
    ranking.begin(file.info());
    file.read(sink, grouping.needs_names() || grouping.has(Field::cgroup), processes, true);
  }
  const std::size_t top = options.top.value_or(default_top);
  Report report = ranking.report(info, options.sort, top);
  if (options.ranks_branches) {
    report.branches = branches.rows(options.sort, top);
    report.row_count = branches.size();
  }
  for (std::string& warning : named.take_warnings())
    report.outcome.warnings.push_back(std::move(warning));
  print(report, options.format);
  return 0;
}

}  // namespace

Subcommand report_subcommand() {
  const FlagGroup output{"Input and output",
                         {input_flag("Recordings or perf.data files (addrtop.data); - is a pipe"),
                          format_flag(),
                          keys_flag("addr line page bucket pagesize mapping ip pid tid comm thread "
                                    "cgroup cpu node op level fault time (line)"),
                          {"--sort", "ORDER", "samples (the default) or latency",
                           [](Options& options, Text text) {
                             options.sort = choice<SortBy>(text, {{"samples", SortBy::samples},
                                                                  {"latency", SortBy::latency}});
                           }},
                          {"--branches", "", "Rank the entries of branch stacks instead",
                           [](Options& options, Text) { options.ranks_branches = true; }},
                          {"--top", "N", "Show this many rows (20); 0 shows all",
                           [](Options& options, Text text) { options.top = count(text, 0); }},
                          bucket_flag(),
                          interval_flag("The length of the key 'time' (1s)")}};
  return {"report",
          "Rank and histogram recordings or perf.data files",
          "  addrtop report\n"
          "  addrtop report --by mapping,ip --sort latency\n"
          "  addrtop report -i perf.data --filter 'op == load && level >= L3' --format json",
          {output, filter_flags()},
          run_report};
}

}  // namespace addrtop::cli
