#pragma once

#include "capture/live/live_source.h"
#include "capture/live/replay_capture.h"
#include "cli/options.h"

namespace addrtop::cli {

struct CaptureExtras {
  // Has the last word on how samples travel, once the run is planned.
  std::function<void(const RunInfo&, const Filter&, CaptureOptions&)> adjust;
  // The command's standard input, output and error; -1 leaves it ours.
  std::array<int, 3> command_streams{-1, -1, -1};
};

// A live run or a replay. When the constructor returns, everything that can be checked has been,
// and the command has not started.
class CaptureRun {
 public:
  CaptureRun(const Options& options, bool command_output_to_stderr,
             const CaptureExtras& extras = {});

  [[nodiscard]] const RunInfo& info() const { return info_; }
  [[nodiscard]] rings::IoLoop& loop() { return session_->loop(); }
  [[nodiscard]] Filter& filter() { return live_ ? live_->filter() : replay_filter_.value(); }

  void start();
  // Says the outcome too.
  void run(Sink& sink, bool sink_needs_order, ProcessTable& processes, bool shows_progress);
  // Leaves that, and the part of the filter that is for userspace, to the caller.
  void run_unfiltered(Sink& sink, u64 checkpoint_period);
  // Makes either end soon. For any thread.
  void stop() { session_->stop(); }

  // Calls `work`, which starts and runs. Whether that fails or not, it then detaches and waits for
  // the command. Returns the exit status.
  int conclude(const std::function<void()>& work);

 private:
  void plan_replay();
  void plan_live_run();
  void open_replay(CaptureOptions options);

  const Options& options_;
  std::optional<ReplayFile> replay_;
  std::optional<Filter> replay_filter_;
  std::optional<LiveSource> live_;
  std::optional<Budget> budget_;
  RunInfo info_;
  std::optional<Command> command_;
  std::optional<Session> session_;
  std::unique_ptr<Capture> capture_;
};

}  // namespace addrtop::cli
