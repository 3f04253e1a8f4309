#include "cli/capture_run.h"

#include <fmt/format.h>

#include "analysis/sample_route.h"
#include "capture/full_capture.h"
#include "capture/stop_signals.h"
#include "cli/messages.h"
#include "cli/outcome_keeper.h"
#include "filter/bounds.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

// Shows the totals as they grow, and tells of the first loss when it happens.
class CaptureProgress final : public Stage {
 public:
  CaptureProgress(bool wanted, bool is_live, Sink& next)
      : Stage(next), line_(wanted), warns_of_loss_(is_live) {}

  void on_checkpoint(const Checkpoint& checkpoint) override {
    if (checkpoint.totals.lost != 0 && std::exchange(warns_of_loss_, false)) {
      say("warning: samples are being lost; a larger --ring-size or -c, or a narrower filter, "
          "loses fewer");
    }
    if (line_.is_due()) {
      ProgressLine::show(fmt::format("{} s: {}", (now() - started_) / ns_per_second,
                                     describe_totals(checkpoint.totals)));
    }
    Stage::on_checkpoint(checkpoint);
  }

 private:
  ProgressLine line_;
  bool warns_of_loss_;
  u64 started_ = now();
};

}  // namespace

CaptureRun::CaptureRun(const Options& options, bool command_output_to_stderr) : options_(options) {
  options.replay ? plan_replay() : plan_live_run();
  const Filter& filter = filter_.value();
  info_.filters.insert(info_.filters.end(), filter.descriptions().begin(),
                       filter.descriptions().end());

  CaptureOptions capture = options.capture;
  capture.notify = say;
  if (!options.keys.empty())
    info_.aggregated = capture.grouping = grouping_for(options, options.keys, info_);
  capture.extra = info_.extra;
  if (info_.aggregated) info_.extra = {};

  Command* command = nullptr;
  if (!options.target.command.empty())
    command = &command_.emplace(options.target.command, command_output_to_stderr);
  session_.emplace(options.io, command);
  if (replay_) {
    capture_ = open_replay_capture(*replay_, filter, capture);
    if (info_.extra.call_chains) capture_ = with_unwinding(std::move(capture_), info_.host, false);
  } else {
    capture_ = open_full_capture(*plan_, *target_, command, filter, capture);
  }
  capture_->describe(info_);
}

void CaptureRun::plan_replay() {
  const SourceRequest& source = options_.source;
  if (!options_.target.empty() || !source.events.empty() || !source.watches.empty() ||
      source.period || source.frequency || source.path == Path::mmap ||
      (source.source != "auto" && source.source != "replay")) {
    throw usage_error(
        "--replay takes its samples from the file, and goes with no target, source, period or path",
        "drop those flags; --filter can still choose by pid or cpu");
  }
  if (options_.capture.allocations) {
    throw usage_error("--allocs probes a running program, and --replay has only its samples",
                      "give --allocs when you first record");
  }
  info_ = replay_.emplace(*options_.replay, options_.repeat.value_or(1)).describe_run();
  filter_.emplace(options_.filter, info_);
}

void CaptureRun::plan_live_run() {
  if (options_.repeat || options_.source.source == "replay") {
    throw usage_error("there is no file to replay", "add --replay FILE");
  }
  const HardwareSupport hardware = probe_hardware();
  SourceRequest request = with_own_privileges(options_.source);
  const SourceChoice choice = choose_source(request, hardware);
  // The filter needs the source's unit, and the events need to know what the filter could keep.
  RunInfo measured;
  measured.latency_unit = choice.latency_unit;
  measured.host = describe_host();
  const Filter& filter = filter_.emplace(options_.filter, measured);
  for (const Fields& asked : {options_.keys, options_.columns, filter.fields()}) {
    if (contains(asked, Field::pagesize) && choice.source != "spe") request.extra.page_size = true;
  }
  plan_ = plan_source(request, choice, hardware, bounds_of(filter));
  info_ = describe_live_run(*plan_, target_.emplace(options_.target));
  info_.host = measured.host;
  info_.extra = request.extra;
  if (request.extra.physical_address) info_.host.nodes = describe_nodes();
}

void CaptureRun::start() {
  session_->start(*capture_);
  const bool chose = plan_ && !plan_->reason.empty();
  say(fmt::format("{}, io {}{}", describe_source(info_), loop().name(),
                  chose ? " (auto: " + plan_->reason + ")" : ""));
}

void CaptureRun::run(Sink& sink, bool sink_needs_order, ProcessTable& processes,
                     bool shows_progress) {
  CaptureProgress progress(shows_progress, !replay_, sink);
  OutcomeKeeper keeper(progress);
  const bool filters_here =
      info_.path == "mmap" ? !filter_->keeps_everything() : filter_->needs_userspace();
  const SampleRoute route(filters_here ? &*filter_ : nullptr, sink_needs_order, processes,
                          info_.start_time, keeper);
  session_->run(*capture_, route.entry(), options_.duration);
  say_outcome(info_, keeper.outcome());
}

int CaptureRun::conclude(const std::function<void()>& work) {
  std::optional<int> our_failure;
  bool is_quiet = false;
  try {
    work();
  } catch (const OutputClosed&) {
    is_quiet = true;
  } catch (const std::exception& exception) {
    our_failure = say_failure(exception);
  }
  capture_.reset();
  if (command_ && command_->is_started() && !command_->exit_status() && !is_quiet &&
      !stop_signals::stop_was_asked()) {
    say(fmt::format("sampling has ended; waiting for {} (pid {}) to exit",
                    options_.target.command[0], command_->pid()));
  }
  const int status = session_->wait_for_command();
  return our_failure.value_or(status);
}

}  // namespace addrtop::cli
