#include <fmt/format.h>
#include <unistd.h>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/report_inputs.h"
#include "cli/subcommands.h"
#include "formats/output_file.h"
#include "html/html_report.h"
#include "views/diff_view.h"
#include "views/report_view.h"
#include "views/summary.h"
#include "views/wording.h"

namespace addrtop::cli {
namespace {

constexpr std::size_t default_top = 20;

// What no other subcommand has.
struct ReportFlags {
  bool is_html = false;
  bool sort_is_given = false;
  std::vector<std::string> compared;
};

// A subcommand runs from a plain function, which can capture nothing.
ReportFlags report_flags;

void check_report_flags(const Options& options) {
  const auto refuse = [](bool both, std::string_view first, std::string_view second) {
    if (!both) return;
    throw usage_error(fmt::format("{} does not go with {}", first, second), "drop one of them");
  };
  const bool compares = !report_flags.compared.empty();
  if (options.ranks_branches && !options.keys.empty())
    throw usage_error("--branches has its own keys: from and to", "drop --by");
  if (options.finds_sharing && !options.keys.empty())
    throw usage_error("--sharing has its own key: the cache line", "drop --by");
  refuse(options.finds_sharing && options.ranks_branches, "--sharing", "--branches");
  refuse(report_flags.is_html && options.ranks_branches, "--format html", "--branches");
  refuse(compares && options.ranks_branches, "--diff", "--branches");
  refuse(compares && options.finds_sharing, "--diff", "--sharing");
  refuse(compares && report_flags.is_html, "--diff", "--format html");
  refuse(compares && !options.inputs.empty(), "--diff", "-i");
  if (compares && report_flags.compared.size() != 2)
    throw usage_error("--diff compares two files", "name them, as in: --diff old.data new.data");
}

// Standard output, or the file of -o, which appears only when it is whole.
class Destination {
 public:
  Destination(const Options& options, std::span<const std::string> inputs) {
    if (!options.output_is_given || is_standard_output(options.output)) {
      if (report_flags.is_html && ::isatty(STDOUT_FILENO) != 0)
        throw usage_error("the output is a terminal, and this is a web page", "add -o report.html");
      return;
    }
    refuse_to_replace(inputs, options.output);
    output_ = Output(file_.emplace(options.output).fd());
  }

  Output& output() { return output_; }

  void finish() {
    output_.flush();
    if (file_) file_->publish();
  }

 private:
  std::optional<OutputFile> file_;
  Output output_{STDOUT_FILENO};
};

// What the format has no place for goes to standard error.
void say_the_rest(const Report& report, Format format) {
  if (format == Format::csv) {
    say(describe_source(report.info));
    say_outcome(report.info, report.outcome);
    if (report.time && report.outcome.totals.kept != 0) {
      for (const std::string& sentence : describe_time(*report.time)) say(sentence);
    }
    for (const std::string& finding : list_findings(report)) say(finding);
    return;
  }
  say_warnings(report.outcome);
  if (format == Format::json && report.outcome.totals.kept == 0) {
    say(explain_emptiness(report.info, report.outcome));
  }
}

Fields keys_for(const Options& options, const RunInfo& info) {
  if (!options.keys.empty()) return options.keys;
  return info.aggregated ? info.aggregated->keys : Fields{Field::object, Field::function};
}

ReportRequest request_for(const Options& options, const RunInfo& info) {
  ReportRequest request;
  request.sort = options.sort;
  // PEBS counts every store but only the slow loads, so by count the stores would bury them.
  const bool mixes_counts = (info.source == "pebs" || info.replay_of == "pebs") &&
                            info.latency_unit != LatencyUnit::none &&
                            std::ranges::any_of(info.events, [](const std::string& event) {
                              return event.find("stores") != std::string::npos;
                            });
  if (mixes_counts && options.format == Format::table && options.keys.empty() &&
      !report_flags.sort_is_given && !options.finds_sharing && !options.ranks_branches) {
    request.sort = SortBy::latency;
  }
  request.has_pictures = report_flags.is_html;
  request.top = options.top.value_or(report_flags.is_html ? 0 : default_top);
  if (options.ranks_branches) request.subject = ReportRequest::Subject::branches;
  // The page always has the sharing, below the ranking.
  if (options.finds_sharing && !report_flags.is_html)
    request.subject = ReportRequest::Subject::sharing;
  if (report_flags.is_html && (request.top == 0 || request.top > most_html_rows))
    request.top = most_html_rows;
  const bool has_keys = request.subject == ReportRequest::Subject::keys;
  request.grouping = grouping_for(options, has_keys ? keys_for(options, info) : Fields{}, info);
  return request;
}

void report_on_files(const Options& options) {
  const std::vector<std::string> paths =
      options.inputs.empty() ? std::vector<std::string>{default_file} : options.inputs;
  ReportInputs inputs(paths, options.filter);
  Destination destination(options, paths);
  const Report report = inputs.read(request_for(options, inputs.info()));
  Output& output = destination.output();
  if (report_flags.is_html) {
    output.text() = html_report(report, inputs.maker().heat_map(), inputs.maker().call_tree());
  } else if (options.format == Format::table) {
    print_report_table(report, output);
  } else {
    options.format == Format::json ? print_report_json(report, output)
                                   : print_report_csv(report, output);
  }
  destination.finish();
  say_the_rest(report, options.format);
}

void compare_files(const Options& options) {
  const std::span<const std::string> paths = report_flags.compared;
  ReportInputs before(paths.first(1), options.filter);
  ReportInputs after(paths.last(1), options.filter);
  ReportRequest request =
      request_for(options, before.info().aggregated ? before.info() : after.info());
  for (const Field key : request.grouping.keys) {
    if (!is_local_to_run(key) && key != Field::time) continue;
    throw usage_error(
        fmt::format("--diff compares by name, and the key {} means something only within one run",
                    name_of(key)),
        "use keys such as object, field, function, srcline, mapping or comm");
  }
  Destination destination(options, paths);
  const std::size_t top = std::exchange(request.top, 0);
  const Report old_report = before.read(request);
  const Report new_report = after.read(request);
  print_diff(diff_of(old_report, new_report, top), options.format, destination.output());
  destination.finish();
  for (const Report* report : {&old_report, &new_report}) {
    const std::string& path = paths[report == &old_report ? 0 : 1];
    if (options.format == Format::csv) {
      say(fmt::format("{}: {}, {}", path, describe_source(report->info),
                      describe_totals(report->outcome.totals)));
    }
    for (const std::string& warning : list_warnings(report->outcome))
      say(fmt::format("warning: {}: {}", path, warning));
  }
}

int run_report(const Options& options) {
  check_report_flags(options);
  report_flags.compared.empty() ? report_on_files(options) : compare_files(options);
  return 0;
}

void set_report_format(Options& options, Text text) {
  const auto format = choice<std::optional<Format>>(
      text, {{"table", Format::table}, {"json", Format::json}, {"csv", Format::csv}, {"html", {}}});
  report_flags.is_html = !format;
  options.format = format.value_or(Format::table);
}

}  // namespace

Subcommand report_subcommand() {
  const FlagGroup files{
      "Input and output",
      {input_flag("Recordings or perf.data files (addrtop.data); - is a pipe"),
       {"--format", "FORMAT", "table (the default), json, csv or html", set_report_format},
       {"-o,--output", "FILE", "Write here, for the owner only, not to standard output",
        [](Options& options, Text text) {
          options.output = text;
          options.output_is_given = true;
        }}}};
  const FlagGroup ranking{
      "Ranking",
      {keys_flag("addr line page bucket pagesize mapping object field ip function srcline caller "
                 "region pid tid comm thread cgroup cpu node op level fault recovery time "
                 "(object,function)"),
       {"--sort", "ORDER", "samples (the default) or latency",
        [](Options& options, Text text) {
          report_flags.sort_is_given = true;
          options.sort =
              choice<SortBy>(text, {{"samples", SortBy::samples}, {"latency", SortBy::latency}});
        }},
       {"--top", "N", "Show this many rows (20); 0 shows all",
        [](Options& options, Text text) { options.top = count(text, 0); }},
       {"--sharing", "", "Rank the cache lines that threads share, truly or falsely",
        [](Options& options, Text) { options.finds_sharing = true; }},
       {"--diff", "OLD NEW", "Show what got hotter and colder between two files",
        [](Options&, Text text) { report_flags.compared.push_back(text); }, true},
       {"--branches", "", "Rank the entries of branch stacks",
        [](Options& options, Text) { options.ranks_branches = true; }},
       bucket_flag(),
       interval_flag("The length of the key 'time' (1s)")}};
  return {"report",
          "Rank and histogram recordings or perf.data files",
          "  addrtop report\n"
          "  addrtop report --sharing\n"
          "  addrtop report --diff addrtop.data.old addrtop.data\n"
          "  addrtop report --format html -o report.html\n"
          "  addrtop report --by mapping,ip --sort latency\n"
          "  addrtop report -i perf.data --filter 'op == load && level >= L3' --format json",
          {files, ranking, filter_flags()},
          run_report};
}

}  // namespace addrtop::cli
