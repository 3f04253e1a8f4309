#include <fmt/format.h>
#include <unistd.h>

#include "cli/flag_values.h"
#include "cli/flags.h"
#include "cli/messages.h"
#include "cli/report_inputs.h"
#include "formats/output_file.h"
#include "sources/source.h"
#include "views/report_view.h"
#include "views/summary.h"
#include "views/wording.h"

namespace addrtop::cli {
namespace {

constexpr std::size_t default_top = 20;

struct ReportFlags {
  std::optional<std::string> output;
  std::optional<SortBy> sort;
  std::optional<std::size_t> top;
  bool ranks_branches = false;
  bool finds_sharing = false;
  std::vector<std::string> compared;
};

void check_report_flags(const Options& options, const ReportFlags& flags) {
  const std::string format = fmt::format("--format {}", options.format.name);
  const auto refuse = [](bool both, std::string_view first, std::string_view second) {
    if (!both) return;
    throw usage_error(fmt::format("{} does not go with {}", first, second), "drop one of them");
  };
  const bool compares = !flags.compared.empty();
  if (flags.ranks_branches && !options.keys.empty())
    throw usage_error("--branches has its own keys: from and to", "drop --by");
  if (flags.finds_sharing && !options.keys.empty())
    throw usage_error("--sharing has its own key: the cache line", "drop --by");
  refuse(flags.finds_sharing && flags.ranks_branches, "--sharing", "--branches");
  refuse(options.format.is_page() && flags.ranks_branches, format, "--branches");
  refuse(compares && flags.ranks_branches, "--diff", "--branches");
  refuse(compares && flags.finds_sharing, "--diff", "--sharing");
  refuse(compares && options.format.is_page(), "--diff", format);
  refuse(compares && !options.inputs.empty(), "--diff", "-i");
  if (compares && flags.compared.size() != 2)
    throw usage_error("--diff compares two files", "name them, as in: --diff old.data new.data");
}

// Standard output, or the file of -o, which appears only when it is whole.
class Destination {
 public:
  Destination(const Format& format, const std::optional<std::string>& path,
              std::span<const std::string> inputs) {
    if (!path || is_standard_output(*path)) {
      if (format.is_page() && ::isatty(STDOUT_FILENO) != 0)
        throw usage_error("the output is a terminal, and this is a web page",
                          fmt::format("add -o report.{}", format.name));
      return;
    }
    refuse_to_replace(inputs, *path);
    output_ = Output(file_.emplace(*path).fd());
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
void say_the_rest(const Report& report, const Format& format) {
  if (format.is_rows()) {
    say(describe_source(report.info));
    say_outcome(report.info, report.outcome);
    if (report.time && report.outcome.totals.kept != 0) {
      for (const std::string& sentence : describe_time(*report.time)) say(sentence);
    }
    for (const std::string& finding : list_findings(report)) say(finding);
    return;
  }
  say_warnings(report.outcome);
  if (format.is_json() && report.outcome.totals.kept == 0) {
    say(explain_emptiness(report.info, report.outcome));
  }
}

Fields keys_for(const Options& options, const RunInfo& info) {
  if (!options.keys.empty()) return options.keys;
  return info.aggregated ? info.aggregated->keys : Fields{Field::object, Field::function};
}

ReportRequest request_for(const Options& options, const ReportFlags& flags, const RunInfo& info) {
  ReportRequest request;
  request.sort = flags.sort.value_or(SortBy::samples);
  // Where every store counts but only the slow loads do, by count the stores would bury them.
  const bool mixes_counts = source_of(info).counts_only_slow_loads &&
                            info.latency_unit != LatencyUnit::none &&
                            std::ranges::any_of(info.events, [](const std::string& event) {
                              return event.find("stores") != std::string::npos;
                            });
  if (mixes_counts && (options.format.is_text() || options.format.is_page()) &&
      options.keys.empty() && !flags.sort && !flags.finds_sharing && !flags.ranks_branches) {
    request.sort = SortBy::latency;
  }
  request.has_pictures = options.format.is_page();
  request.top = flags.top.value_or(options.format.is_page() ? 0 : default_top);
  if (flags.ranks_branches) request.subject = ReportRequest::Subject::branches;
  // The page always has the sharing, below the ranking.
  if (flags.finds_sharing && !options.format.is_page())
    request.subject = ReportRequest::Subject::sharing;
  if (options.format.is_page() && (request.top == 0 || request.top > options.format.most_page_rows))
    request.top = options.format.most_page_rows;
  const bool has_keys = request.subject == ReportRequest::Subject::keys;
  request.grouping = grouping_for(options, has_keys ? keys_for(options, info) : Fields{}, info);
  return request;
}

void report_on_files(const Options& options, const ReportFlags& flags) {
  const std::vector<std::string> paths =
      options.inputs.empty() ? std::vector<std::string>{default_file} : options.inputs;
  ReportInputs inputs(paths, options.filter);
  Destination destination(options.format, flags.output, paths);
  const Report report = inputs.read(request_for(options, flags, inputs.info()));
  Output& output = destination.output();
  const Format& format = options.format;
  if (format.is_text()) print_report_table(report, output);
  if (format.is_json()) print_report_json(report, output);
  if (format.is_rows()) print_report_rows(report, format, output);
  if (format.is_page())
    output.text() = format.make_page(report, inputs.maker().heat_map(), inputs.maker().call_tree());
  destination.finish();
  say_the_rest(report, format);
}

void compare_files(const Options& options, const ReportFlags& flags) {
  const std::span<const std::string> paths = flags.compared;
  ReportInputs before(paths.first(1), options.filter);
  ReportInputs after(paths.last(1), options.filter);
  ReportRequest request =
      request_for(options, flags, before.info().aggregated ? before.info() : after.info());
  for (const Field key : request.grouping.keys) {
    if (!is_local_to_run(key) && key != Field::time) continue;
    throw usage_error(
        fmt::format("--diff compares by name, and the key {} means something only within one run",
                    name_of(key)),
        "use keys such as object, member, function, srcline, mapping or comm");
  }
  Destination destination(options.format, flags.output, paths);
  const std::size_t top = std::exchange(request.top, 0);
  const Report old_report = before.read(request);
  const Report new_report = after.read(request);
  print_diff(diff_of(old_report, new_report, top), options.format, destination.output());
  destination.finish();
  for (const Report* report : {&old_report, &new_report}) {
    const std::string& path = paths[report == &old_report ? 0 : 1];
    if (options.format.is_rows()) {
      say(fmt::format("{}: {}, {}", path, describe_source(report->info),
                      describe_totals(report->outcome.totals)));
    }
    for (const std::string& warning : list_warnings(report->outcome))
      say(as_warning(fmt::format("{}: {}", path, warning)));
  }
}

int run_report(const Options& options, const ReportFlags& flags) {
  check_report_flags(options, flags);
  flags.compared.empty() ? report_on_files(options, flags) : compare_files(options, flags);
  return 0;
}

}  // namespace

Subcommand report_subcommand() {
  const auto flags = std::make_shared<ReportFlags>();
  std::string keys;
  for (const Field key : all_keys()) keys.append(name_of(key)).append(" ");
  const FlagGroup files{
      "Input and output",
      {input_flag("Recordings or perf.data files (addrtop.data); - is a pipe"),
       format_flag(true),
       {"-o,--output", "FILE", "Write here, for the owner only, not to standard output",
        [flags](Options&, Text text) { flags->output = text; }}}};
  const FlagGroup ranking{
      "Ranking",
      {keys_flag(keys + "(object,function)"),
       {"--sort", "ORDER", "samples (the default) or latency",
        [flags](Options&, Text text) {
          flags->sort =
              choice<SortBy>(text, {{"samples", SortBy::samples}, {"latency", SortBy::latency}});
        }},
       {"--top", "N", "Show this many rows (20); 0 shows all",
        [flags](Options&, Text text) { flags->top = count(text, 0); }},
       {"--sharing", "", "Rank the cache lines that threads share, truly or falsely",
        [flags](Options&, Text) { flags->finds_sharing = true; }},
       {"--diff", "OLD NEW", "Show what got hotter and colder between two files",
        [flags](Options&, Text text) { flags->compared.push_back(text); }, true},
       {"--branches", "", "Rank the entries of branch stacks",
        [flags](Options&, Text) { flags->ranks_branches = true; }},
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
          [flags](const Options& options) { return run_report(options, *flags); }};
}

}  // namespace addrtop::cli
