#pragma once

#include <atomic>
#include <functional>

#include "capture/capture.h"
#include "run/schedule.h"
#include "system/command.h"

namespace addrtop {

enum class IoChoice { automatic, uring, epoll };

// One run of a capture: the loop, and the signals that end it.
class Session {
 public:
  // Takes over the stop signals, so make it after the command, which may be null.
  Session(IoChoice io, Command* command);

  [[nodiscard]] rings::IoLoop& loop() { return *loop_; }

  // Arms the capture, then starts the command.
  void start(Capture& capture);
  // Samples until the target or the command ends, `duration` has passed, or a signal asks to stop.
  // Then it drains the capture and ends the sink. With `ranges`, it samples only in those, and
  // ends after the last; unless the first starts at 0, the capture must be a delayed one.
  void run(Capture& capture, Sink& sink, std::optional<u64> duration,
           std::span<const TimeRange> ranges = {});

  // The longest that a sample waits in a ring that is too empty to wake us.
  void set_checkpoint_period(u64 ns) { checkpoint_period_ = ns; }
  static constexpr u64 usual_checkpoint_period = 50'000'000;

  // Makes run() end soon. Any thread may call it.
  void stop() { is_stopped_ = true; }

  // The command's exit status.
  int wait_for_command();

 private:
  bool command_has_ended();

  Command* command_;
  u64 checkpoint_period_ = usual_checkpoint_period;
  std::atomic<bool> is_stopped_ = false;
  std::unique_ptr<rings::IoLoop> loop_;
};

}  // namespace addrtop
