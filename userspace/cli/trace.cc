#include <fmt/format.h>
#include <poll.h>

#include <set>

#include "cli/capture_run.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "pipeline/handoff.h"
#include "pipeline/time_order.h"
#include "symbols/named_processes.h"
#include "views/summary.h"
#include "views/trace_view.h"

namespace addrtop::cli {
namespace {

// A subcommand runs from a plain function, which can capture nothing.
bool wall_clock_is_asked = false;

std::optional<WallClock> wall_clock_for(const RunInfo& info, bool is_live) {
  if (!wall_clock_is_asked) return {};
  if (const auto clock = WallClock::of(info, is_live)) return clock;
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

bool is_live(const Options& options) { return options.inputs.empty() && !options.replay; }

// The view with what it needs.
struct Tracer {
  Tracer(const Options& options, const RunInfo& info)
      : view(
            options.columns.empty() ? default_trace_columns(info, options.format) : options.columns,
            options.format, info, grouping_for(options, {}, info), processes, output,
            wall_clock_for(info, is_live(options))) {
    named.begin(info, is_live(options));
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

void say_name_warnings(std::initializer_list<NamedProcesses*> tables) {
  std::set<std::string> said;
  for (NamedProcesses* named : tables) {
    for (const std::string& warning : named->take_warnings()) {
      if (said.insert(warning).second) say("warning: " + warning);
    }
  }
}

int trace_file(const Options& options) {
  if (!options.capture_flag.empty()) {
    throw usage_error(fmt::format("-i reads a file, and {} is for sampling", options.capture_flag),
                      "drop one of them; --filter chooses among a file's samples");
  }
  if (options.inputs.size() > 1) throw usage_error("trace reads one file", "run it once for each");
  FileRun file(options.inputs[0], options.filter);
  if (const auto& stored = file.info().aggregated) {
    throw usage_error(fmt::format("{} holds counts by {}, not samples to trace", file.name(),
                                  join_names(stored->keys)),
                      "read it with 'addrtop report', or record without --by");
  }
  say(describe_source(file.info()));
  Tracer tracer(options, file.info());
  say_outcome(file.info(), file.read(tracer.view, true, tracer.processes, shows_progress()));
  say_name_warnings({&tracer.named});
  return 0;
}

// The first name from a large binary can take longer than the rings hold samples, so the view gets
// a thread. The filter stays on this one, with a table of its own.
void trace_beside_rings(CaptureRun& capture, Tracer& tracer) {
  NamedProcesses for_filter;
  for_filter.begin(capture.info(), true);
  TimeOrder order(tracer.processes, tracer.view);
  Handoff handoff(order);
  ReaderWatch watch(handoff);
  capture.run(watch, false, for_filter.table(), shows_progress());
  say_name_warnings({&tracer.named, &for_filter});
}

int run_trace(const Options& options) {
  if (!options.inputs.empty()) return trace_file(options);
  CaptureRun capture(options, !options.format.is_text());
  return capture.conclude([&] {
    Tracer tracer(options, capture.info());
    capture.start();
    if (!options.replay && tracer.view.reads_symbols()) return trace_beside_rings(capture, tracer);
    ReaderWatch watch(tracer.view);
    capture.run(watch, true, tracer.processes, shows_progress());
    say_name_warnings({&tracer.named});
  });
}

}  // namespace

Subcommand trace_subcommand() {
  const FlagGroup output{
      "Input and output",
      {input_flag("Read a recording or perf.data instead of a target; - is a pipe"),
       format_flag(),
       {"--fields", "FIELD,...", "The columns, as in time,pid,tid,cpu,ip,addr,latency,data_src",
        [](Options& options, Text text) { add_fields(options.columns, parse_columns(text)); }},
       {"--wall-clock", "", "Show the time of day: local in a table, else UTC in wall_time",
        [](Options&, Text) { wall_clock_is_asked = true; }},
       bucket_flag()}};
  return {"trace",
          "Print one line for each kept sample",
          "  addrtop trace --min-latency 100us --wall-clock -p 4242\n"
          "  addrtop trace --watch counter:w -- ./app\n"
          "  addrtop trace -i perf.data --format csv --fields time,addr,latency",
          {target_flags(), source_flags(), extra_flags(), filter_flags(), output},
          run_trace,
          true};
}

}  // namespace addrtop::cli
