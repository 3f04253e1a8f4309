#pragma once

#include "capture/live/live_source.h"
#include "cli/options.h"

namespace addrtop::cli {

// A live run or a replay, as the flags ask for it. The constructor only plans it.
class CaptureRun {
 public:
  explicit CaptureRun(const Options& options);

  // Closes the capture, and plans another for open(). A command runs on, and stays the target.
  void plan_another(const Options& options);

  [[nodiscard]] const CaptureSource& source() const { return *source_; }
  // The source if it is live; null for a replay.
  [[nodiscard]] const LiveSource* live() const { return live_; }
  [[nodiscard]] const RunInfo& info() const { return source_->info(); }
  // How the samples will travel. A subcommand may change that until open().
  [[nodiscard]] CaptureOptions& options() { return capture_options_; }

  // Makes the command wait, and opens the events. All that can be checked has been when it returns.
  // `streams` are the command's standard input, output and error; -1 leaves one ours.
  void open(bool command_output_to_stderr, const std::array<int, 3>& streams = {-1, -1, -1});
  [[nodiscard]] rings::IoLoop& loop() { return session_->loop(); }
  [[nodiscard]] KernelPipeline* kernel() { return capture_->kernel(); }

  [[nodiscard]] bool command_has_ended() { return command_ && command_->exit_status(); }

  // `on_started` runs once the samples flow, and before the user is told so.
  void start(const std::function<void()>& on_started = [] {});
  // Sends the run through a pipeline into `sink`, and says the outcome.
  void run(Sink& sink, const Needs& needs, ProcessTable& processes, bool shows_progress);
  // Sends the run to the entry of the caller's own pipeline.
  void run_into(Sink& entry, u64 checkpoint_period);
  // Makes a run end soon. Any thread may call it.
  void stop() { session_->stop(); }
  // Calls `work`, which starts and runs. Whether that fails or not, it then detaches and waits for
  // the command. Returns the exit status.
  int conclude(const std::function<void()>& work);

 private:
  void plan();
  void plan_replay();
  void plan_live_run();

  Options options_;
  std::unique_ptr<CaptureSource> source_;
  const LiveSource* live_ = nullptr;
  std::optional<Budget> budget_;
  CaptureOptions capture_options_;
  std::optional<Command> command_;
  std::string command_name_;
  std::optional<Session> session_;
  std::unique_ptr<Capture> capture_;
};

// Makes the whole system the target if none is given. Throws if this user may not watch it.
Options with_default_target(Options options);

// The options for top's other source: page faults, or the usual one where it has those already.
Options with_other_source(Options options, bool has_faults);

// Chooses between plain samples and counts made in the kernel, and sizes the rings for that.
void suit_capture_to_top(const Options& options, const LiveSource* live, CaptureOptions& capture);

}  // namespace addrtop::cli
