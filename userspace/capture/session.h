#pragma once

#include <functional>

#include "capture/capture.h"
#include "capture/command.h"

namespace addrtop {

enum class IoChoice { automatic, uring, epoll };

// One run of a capture: the loop, and the signals that end it.
class Session {
 public:
  // Blocks the signals, so make it after the command and before any thread. `command` may be null.
  Session(IoChoice io, Command* command);

  [[nodiscard]] rings::IoLoop& loop() { return *loop_; }

  // Arms the capture, then starts the command.
  void start(Capture& capture);
  // Until the target or the command ends, `duration` has passed, or a signal asks to stop. Then
  // it drains the capture and ends the sink.
  void run(Capture& capture, Sink& sink, std::optional<u64> duration);

  [[nodiscard]] bool was_asked_to_stop() const { return stop_requests_ != 0; }
  // The command's exit status. Stop signals go on to it; after the second, we leave it to run.
  int wait_for_command();

 private:
  // Returns the number of a stop signal, if one came.
  std::optional<int> take_signals();

  Command* command_;
  rings::UniqueFd signals_;
  std::unique_ptr<rings::IoLoop> loop_;
  int stop_requests_ = 0;
};

}  // namespace addrtop
