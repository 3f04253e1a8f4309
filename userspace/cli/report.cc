#include <fmt/format.h>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/report_destination.h"
#include "cli/report_flags.h"
#include "cli/report_inputs.h"
#include "sources/source.h"
#include "views/advice.h"
#include "views/report_view.h"
#include "views/sharing_wording.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

constexpr std::size_t default_top = 20;
constexpr std::size_t default_top_of_listings = 5;

using Subject = ReportRequest::Subject;

void refuse(bool both, std::string_view first, std::string_view second) {
  if (!both) return;
  throw usage_error(fmt::format("{} does not go with {}", first, second), "drop one of them");
}

// A flag that makes the report about something else than the ranking.
Flag subject_flag(const std::shared_ptr<ReportFlags>& flags, Subject subject,
                  const std::string& name, std::string value_name, std::string help) {
  return {.names = name,
          .value_name = std::move(value_name),
          .help = std::move(help),
          .apply =
              [=](Options&, Text text) {
                refuse(flags->subject != Subject::keys && flags->subject != subject, name,
                       flags->subject_flag);
                flags->subject = subject;
                flags->subject_flag = name;
                flags->subject_name = text;
              },
          .may_omit_value = true};
}

void check_report_flags(const Options& options, const ReportFlags& flags) {
  const std::string format = fmt::format("--format {}", options.format.name);
  if (flags.subject != Subject::keys && !options.keys.empty())
    throw usage_error(fmt::format("{} has its own keys", flags.subject_flag), "drop --by");
  refuse(options.format.is_page() && flags.subject == Subject::branches, format, "--branches");
  if (!flags.diff.is_asked_for()) return;
  refuse(flags.subject != Subject::keys, "--diff", flags.subject_flag);
  refuse(!options.inputs.empty(), "--diff", "-i");
}

// What the format has no place for goes to standard error.
void say_the_rest(const Report& report, const Format& format) {
  if (format.is_rows()) {
    say(describe_source(report.info));
    say_outcome(report.info, report.outcome);
    if (report.time && report.outcome.totals.kept != 0) {
      for (const std::string& sentence : describe_time(*report.time)) say(sentence);
    }
    for (const std::string& finding : list_findings(report)) say(finding);
    for (const Advice& advice : list_advice(report)) say(describe_advice(advice));
    return;
  }
  say_warnings(report.outcome);
  if (format.is_json() && report.outcome.totals.kept == 0) {
    say(explain_emptiness(report.info, report.outcome));
  }
}

Fields keys_for(const Options& options, const RunInfo& info) {
  if (!options.keys.empty()) return options.keys;
  if (info.extra.is_of_trace) return {Field::function, Field::srcline};
  return info.aggregated ? info.aggregated->keys : Fields{Field::object, Field::function};
}

void report_on_files(const Options& options, const ReportFlags& flags) {
  const std::vector<std::string> paths =
      options.inputs.empty() ? std::vector<std::string>{default_file} : options.inputs;
  ReportInputs inputs(paths, options.filter, {.prefers_trace = flags.subject == Subject::branches});
  Destination destination(options.format, flags.output, inputs.paths());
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

int run_report(const Options& options, const ReportFlags& flags) {
  check_report_flags(options, flags);
  if (flags.diff.is_asked_for()) return compare_files(options, flags);
  report_on_files(options, flags);
  return 0;
}

}  // namespace

ReportRequest request_for(const Options& options, const ReportFlags& flags, const RunInfo& info) {
  ReportRequest request;
  request.sort = flags.sort.value_or(SortBy::samples);
  // In perf.data, and in recordings of format 1, a store may weigh far more than a slow load.
  const bool mixes_counts = source_of(info).counts_only_slow_loads &&
                            info.latency_unit != LatencyUnit::none &&
                            std::ranges::any_of(info.events, [](const std::string& event) {
                              return event.find("stores") != std::string::npos;
                            });
  if (mixes_counts && (options.format.is_text() || options.format.is_page()) &&
      options.keys.empty() && !flags.sort && flags.subject == Subject::keys) {
    request.sort = SortBy::latency;
  }
  request.has_pictures = options.format.is_page();
  const bool has_listings =
      flags.subject == Subject::layouts || flags.subject == Subject::annotation;
  const std::size_t usual_top = has_listings ? default_top_of_listings : default_top;
  request.top = flags.top.value_or(options.format.is_page() ? 0 : usual_top);
  // The page has every topic, beside the ranking.
  if (!options.format.is_page()) request.subject = flags.subject;
  request.subject_name = flags.subject_name;
  request.named_topic = flags.subject;
  if (options.format.is_page() && (request.top == 0 || request.top > options.format.most_page_rows))
    request.top = options.format.most_page_rows;
  const bool has_keys = request.subject == ReportRequest::Subject::keys;
  request.grouping = grouping_for(options, has_keys ? keys_for(options, info) : Fields{}, info);
  return request;
}

Subcommand report_subcommand() {
  const auto flags = std::make_shared<ReportFlags>();
  std::string keys;
  for (const Field key : all_keys()) keys.append(name_of(key)).append(" ");
  const FlagGroup files{
      "Input and output",
      {input_flag("Recordings, perf.data files or a job's folder (addrtop.data); - is a pipe"),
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
       {"--top", "N", "Show this many rows (20), or types or functions (5); 0 shows all",
        [flags](Options&, Text text) { flags->top = count(text, 0); }},
       bucket_flag(),
       interval_flag("The length of the key 'time' (1s)")}};
  const FlagGroup views{
      "Other views",
      {subject_flag(flags, Subject::sharing, "--sharing", "",
                    "Rank the cache lines that threads share, truly or falsely"),
       subject_flag(flags, Subject::layouts, "--layout", "[TYPE]",
                    "Draw the hottest types, or this one, and propose a better layout"),
       subject_flag(flags, Subject::annotation, "--annotate", "[FUNCTION]",
                    "Show the source and code of the hottest functions, or of this one"),
       subject_flag(flags, Subject::working_set, "--working-set", "",
                    "Estimate how much memory takes 50, 90 and 99% of each process's samples"),
       subject_flag(flags, Subject::numa, "--numa", "",
                    "Show which accesses go to the memory of another NUMA node"),
       subject_flag(flags, Subject::branches, "--branches", "",
                    "Rank the branches of stacks, lead-ups or a processor trace")}};
  return {"report",
          "Rank and histogram recordings or perf.data files",
          "  addrtop report\n"
          "  addrtop report --sharing\n"
          "  addrtop report --diff addrtop.data.old addrtop.data\n"
          "  addrtop report --diff old.data new.data --fail-above 5%\n"
          "  addrtop report --format html -o report.html\n"
          "  addrtop report --by mapping,ip --sort latency\n"
          "  addrtop report -i perf.data --filter 'op == load && level >= L3' --format json",
          {files, ranking, views, diff_flags({flags, &flags->diff}), filter_flags()},
          [flags](const Options& options) { return run_report(options, *flags); }};
}

}  // namespace addrtop::cli
