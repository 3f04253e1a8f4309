#include "cli/capture_run.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "capture/live/full_capture.h"
#include "cli/messages.h"
#include "pipeline/outcome_keeper.h"
#include "pipeline/sample_route.h"
#include "run/stop_signals.h"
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

// Our standard streams are others while this lives, so that a child inherits those.
class LentStreams {
 public:
  explicit LentStreams(const std::array<int, 3>& streams) {
    for (std::size_t fd = 0; fd < streams.size(); ++fd) {
      if (streams[fd] < 0) continue;
      own_[fd] = rings::checked_fd(::fcntl(static_cast<int>(fd), F_DUPFD_CLOEXEC, 3), "dup");
      ::dup2(streams[fd], static_cast<int>(fd));
    }
  }
  LentStreams(const LentStreams&) = delete;
  LentStreams& operator=(const LentStreams&) = delete;
  ~LentStreams() {
    for (std::size_t fd = 0; fd < own_.size(); ++fd) {
      if (own_[fd].get() >= 0) ::dup2(own_[fd].get(), static_cast<int>(fd));
    }
  }

 private:
  std::array<rings::UniqueFd, 3> own_;
};

}  // namespace

CaptureRun::CaptureRun(const Options& options, bool command_output_to_stderr,
                       const CaptureExtras& extras)
    : options_(options) {
  options.replay ? plan_replay() : plan_live_run();
  CaptureOptions capture = options.capture;
  capture.notify = say;
  if (!options.keys.empty()) capture.grouping = grouping_for(options, options.keys, info_);
  if (options.budget) capture.budget = &budget_.emplace(Budget{.share = *options.budget});

  if (extras.adjust) extras.adjust(info_, filter(), capture);

  Command* command = nullptr;
  if (!options.target.command.empty()) {
    const LentStreams streams(extras.command_streams);
    command = &command_.emplace(options.target.command, command_output_to_stderr);
  }
  session_.emplace(options.io, command);
  if (live_) {
    capture_ = live_->open(command, capture);
    info_ = live_->info();
  } else {
    open_replay(capture);
  }
}

void CaptureRun::open_replay(CaptureOptions options) {
  options.extra = info_.extra;
  info_.aggregated = options.grouping;
  if (info_.aggregated) info_.extra = {};
  capture_ = open_replay_capture(replay_.value(), filter(), options);
  if (info_.extra.call_chains) capture_ = with_unwinding(std::move(capture_), info_.host, false);
}

void CaptureRun::plan_replay() {
  const SourceRequest& source = options_.source;
  if (!options_.target.empty() || !source.events.empty() || !source.watches.empty() ||
      source.period || source.frequency || options_.budget || source.path == Path::mmap ||
      (source.source != "auto" && source.source != "replay")) {
    throw usage_error(
        "--replay takes its samples from the file, and goes with no target, source, period, "
        "budget or path",
        "drop those flags; --filter can still choose by pid or cpu");
  }
  if (options_.capture.allocations) {
    throw usage_error("--allocs probes a running program, and --replay has only its samples",
                      "give --allocs when you first record");
  }
  info_ = replay_.emplace(*options_.replay, options_.repeat.value_or(1)).describe_run();
  const auto& filters = replay_filter_.emplace(options_.filter, info_).descriptions();
  info_.filters.insert(info_.filters.end(), filters.begin(), filters.end());
}

void CaptureRun::plan_live_run() {
  if (options_.repeat || options_.source.source == "replay") {
    throw usage_error("there is no file to replay", "add --replay FILE");
  }
  Fields shown = options_.keys;
  shown.insert(shown.end(), options_.columns.begin(), options_.columns.end());
  // A column may stay empty, and so does not choose the source.
  if (!contains(options_.keys, Field::fault)) std::erase(shown, Field::fault);
  info_ = live_.emplace(options_.source, options_.target, options_.filter, shown).info();
}

void CaptureRun::start() {
  session_->start(*capture_);
  const std::string reason = live_ ? live_->plan().reason : "";
  say(fmt::format("{}, io {}{}", describe_source(info_), loop().name(),
                  reason.empty() ? "" : " (auto: " + reason + ")"));
}

void CaptureRun::run(Sink& sink, bool sink_needs_order, ProcessTable& processes,
                     bool shows_progress) {
  CaptureProgress progress(shows_progress, !replay_, sink);
  OutcomeKeeper keeper(progress);
  const SampleRoute route(left_to_userspace(filter(), info_), sink_needs_order, processes,
                          info_.start_time, keeper);
  session_->run(*capture_, route.entry(), options_.duration);
  say_outcome(info_, keeper.outcome());
}

void CaptureRun::run_unfiltered(Sink& sink, u64 checkpoint_period) {
  session_->set_checkpoint_period(checkpoint_period);
  CaptureProgress progress(false, !replay_, sink);
  session_->run(*capture_, progress, options_.duration);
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
  // Not through the session's loop, which may be what failed, and still watches the closed rings.
  if (command_ && command_->is_started()) command_->wait_until_exited();
  const int status = session_->wait_for_command();
  return our_failure.value_or(status);
}

}  // namespace addrtop::cli
