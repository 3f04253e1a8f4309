#include <fmt/format.h>
#include <poll.h>

#include "cli/capture_run.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "symbols/named_processes.h"
#include "views/summary.h"
#include "views/trace_view.h"

namespace addrtop::cli {
namespace {

WallClock wall_clock_for(const RunInfo& info, bool is_live) {
  if (const auto clock = WallClock::of(info, is_live)) return *clock;
  throw usage_error("--wall-clock: the file does not tell the time of day at which it began",
                    "drop the flag, or record with 'addrtop record'");
}

// Notices that the reader has gone even while there is no line to write, as after `| head -1`.
class ReaderWatch final : public Stage {
 public:
  using Stage::Stage;

  void on_checkpoint(const Checkpoint& checkpoint) override {
    pollfd output{STDOUT_FILENO, 0, 0};
    if (::poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP)) != 0)
      throw OutputClosed();
    Stage::on_checkpoint(checkpoint);
  }
};

struct TraceFlags {
  bool shows_wall_clock = false;
  bool prefers_branches = false;
};

// The view with what it needs.
struct Tracer {
  Tracer(const Options& options, bool shows_wall_clock, const Supply& supply)
      : view(options.columns.empty() ? default_trace_columns(supply.info, options.format)
                                     : options.columns,
             options.format, supply.info, grouping_for(options, {}, supply.info), processes, output,
             shows_wall_clock ? std::optional(wall_clock_for(supply.info, supply.is_live))
                              : std::nullopt) {
    named.begin(supply.info, supply.is_live);
  }

  void say_name_warnings() {
    for (const std::string& warning : named.take_warnings()) say(as_warning(warning));
  }

  NamedProcesses named;
  ProcessTable& processes = named.table();
  Output output{STDOUT_FILENO};
  TraceView view;
};

// On a terminal the lines themselves are the progress, and through a pager it would be in the way.
bool shows_progress() {
  return ::lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0 && ::isatty(STDOUT_FILENO) == 0;
}

int trace_file(const Options& options, const TraceFlags& flags) {
  if (!options.capture_flag.empty()) {
    throw usage_error(fmt::format("-i reads a file, and {} is for sampling", options.capture_flag),
                      "drop one of them; --filter chooses among a file's samples");
  }
  if (options.inputs.size() > 1) throw usage_error("trace reads one file", "run it once for each");
  FileRun file(options.inputs[0], options.filter,
               {flags.prefers_branches, options.source.extra.lead_up});
  if (flags.prefers_branches && !file.info().extra.has_branch_stacks()) {
    throw usage_error(fmt::format("{} has no processor trace or other branches", file.name()),
                      "drop --branches");
  }
  if (const auto& stored = file.info().aggregated) {
    throw usage_error(fmt::format("{} holds counts by {}, not samples to trace", file.name(),
                                  join_names(stored->keys)),
                      "read it with 'addrtop report', or record without --by");
  }
  say(describe_source(file.info()));
  Tracer tracer(options, flags.shows_wall_clock, file.supply());
  say_outcome(file.info(), file.read(tracer.view, true, tracer.processes, shows_progress()));
  tracer.say_name_warnings();
  return 0;
}

int run_trace(const Options& options, const TraceFlags& flags) {
  if (!options.inputs.empty()) return trace_file(options, flags);
  if (flags.prefers_branches) {
    throw usage_error("--branches reads the processor trace of a file",
                      "add -i FILE, or use --lead-up or -b for a live run");
  }
  CaptureRun capture(options);
  capture.options().names_addresses =
      options.columns.empty() || std::ranges::any_of(options.columns, [](Field column) {
        return changes_unseen(column) || names_access(column);
      });
  capture.open(!options.format.is_text());
  return capture.conclude([&] {
    Tracer tracer(options, flags.shows_wall_clock, capture.source().supply());
    capture.start();
    const bool is_slow = tracer.view.reads_symbols() || capture.source().filter().needs_types();
    const Needs needs{.order = true, .own_thread = !options.replay && is_slow};
    ReaderWatch watch(tracer.view);
    capture.run(watch, needs, tracer.processes, shows_progress());
    tracer.say_name_warnings();
  });
}

}  // namespace

Subcommand trace_subcommand() {
  const auto flags = std::make_shared<TraceFlags>();
  const FlagGroup output{
      "Input and output",
      {input_flag("Read a recording or perf.data instead of a target; - is a pipe"),
       format_flag(),
       {"--fields", "FIELD,...", "The columns, as in time,pid,tid,cpu,ip,addr,latency,data_src",
        [](Options& options, Text text) { add_fields(options.columns, parse_columns(text)); }},
       {"--wall-clock", "", "Show the time of day: local in a table, else UTC in wall_time",
        [=](Options&, Text) { flags->shows_wall_clock = true; }},
       lead_up_flag(),
       {"--branches", "", "Print a file's processor trace, in the place of its samples",
        [=](Options&, Text) { flags->prefers_branches = true; }},
       bucket_flag()}};
  return {"trace",
          "Print one line for each kept sample",
          "  addrtop trace --min-latency 100us --wall-clock -p 4242\n"
          "  addrtop trace --watch counter:w -- ./app\n"
          "  addrtop trace -i perf.data --format csv --fields time,addr,latency",
          {target_flags(), source_flags(), extra_flags(), filter_flags(), output},
          [=](const Options& options) { return run_trace(options, *flags); },
          true};
}

}  // namespace addrtop::cli
