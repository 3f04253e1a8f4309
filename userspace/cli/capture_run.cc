#include "cli/capture_run.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "capture/live/replay.h"
#include "cli/messages.h"
#include "run/stop_signals.h"
#include "system/privileges.h"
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
      say(
          as_warning("samples are being lost; a larger --ring-size or -c, or a narrower filter, "
                     "loses fewer"));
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

CaptureRun::CaptureRun(const Options& options) : options_(options) { plan(); }

void CaptureRun::plan_another(const Options& options) {
  capture_.reset();
  options_ = options;
  options_.target.command.clear();
  if (command_ && options_.target.empty()) options_.target.pids = {command_->pid()};
  plan();
}

void CaptureRun::plan() {
  options_.replay ? plan_replay() : plan_live_run();
  capture_options_ = options_.capture;
  capture_options_.notify = say;
  capture_options_.is_delayed =
      !options_.sampled_ranges.empty() && options_.sampled_ranges[0].start != 0;
  capture_options_.wait_for_kernel_types = ns_per_second / 2;
  if (!options_.keys.empty())
    capture_options_.grouping = grouping_for(options_, options_.keys, info());
  if (options_.budget)
    capture_options_.budget = &budget_.emplace(Budget{.share = *options_.budget});
}

void CaptureRun::open(bool command_output_to_stderr, const std::array<int, 3>& streams) {
  Command* command = nullptr;
  if (!options_.target.command.empty()) {
    command_name_ = options_.target.command[0];
    const LentStreams lent(streams);
    command = &command_.emplace(options_.target.command, command_output_to_stderr);
  }
  raise_descriptor_limit();
  session_.emplace(options_.io, command_ ? &*command_ : nullptr);
  capture_ = source_->open(command, capture_options_);
}

void CaptureRun::plan_replay() {
  const SourceRequest& source = options_.source;
  if (!options_.target.empty() || !source.events.empty() || !source.watches.empty() ||
      source.period || source.frequency || options_.budget || source.path == Path::mmap ||
      source.source != nullptr) {
    throw usage_error(
        "--replay takes its samples from the file, and goes with no target, source, period, "
        "budget or path",
        "drop those flags; --filter can still choose by pid or cpu");
  }
  if (source.extra.lead_up != 0)
    throw usage_error("--lead-up does not go with --replay", "give it to 'addrtop trace -i FILE'");
  if (options_.capture.allocations) {
    throw usage_error("--allocs probes a running program, and --replay has only its samples",
                      "give --allocs when you first record");
  }
  source_ = std::make_unique<ReplaySource>(*options_.replay, options_.repeat.value_or(1),
                                           options_.filter);
}

void CaptureRun::plan_live_run() {
  if (options_.repeat) {
    throw usage_error("there is no file to replay", "add --replay FILE");
  }
  Fields shown = options_.keys;
  shown.insert(shown.end(), options_.columns.begin(), options_.columns.end());
  // A column may stay empty, and so does not choose the source.
  if (!contains(options_.keys, Field::fault)) std::erase(shown, Field::fault);
  auto live =
      std::make_unique<LiveSource>(options_.source, options_.target, options_.filter, shown);
  live_ = live.get();
  source_ = std::move(live);
}

void CaptureRun::start(const std::function<void()>& on_started) {
  session_->start(*capture_);
  on_started();
  const std::string reason = live_ != nullptr ? live_->plan().reason : "";
  say(fmt::format("{}, io {}{}", describe_source(info()), loop().name(),
                  reason.empty() ? "" : " (auto: " + reason + ")"));
}

void CaptureRun::run(Sink& sink, const Needs& needs, ProcessTable& processes, bool shows_progress) {
  CaptureProgress progress(shows_progress, live_ != nullptr, sink);
  Pipeline pipeline(source_->supply(), needs, processes, progress);
  const u64 started = now();
  session_->run(*capture_, pipeline.entry(), options_.duration, options_.sampled_ranges);
  if (capture_options_.is_delayed && now() - started < options_.sampled_ranges[0].start)
    return say(as_warning("the run ended before --delay had passed, so nothing was sampled"));
  say_outcome(info(), pipeline.outcome());
}

void CaptureRun::run_into(Sink& entry, u64 checkpoint_period) {
  session_->set_checkpoint_period(checkpoint_period);
  CaptureProgress progress(false, live_ != nullptr, entry);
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
    say(fmt::format("sampling has ended; waiting for {} (pid {}) to exit", command_name_,
                    command_->pid()));
  }
  // Not through the session's loop, which may be what failed, and still watches the closed rings.
  if (command_ && command_->is_started()) command_->wait_until_exited();
  const int status = session_->wait_for_command();
  return our_failure.value_or(status);
}

}  // namespace addrtop::cli
