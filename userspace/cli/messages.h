#pragma once

#include <string_view>

#include "model/clock.h"
#include "model/error.h"
#include "model/message.h"
#include "model/sink.h"

// Everything that goes to standard error. Any thread may say something.
namespace addrtop::cli {

// Makes each message of a job's rank name it, since the launcher mixes those of all ranks. Call it
// before any thread starts.
void label_messages_with_rank();

void say(const Message& message);
// Returns the exit status for it.
int say_failure(const std::exception& exception);
void say_warnings(const Outcome& outcome);
// The totals, the warnings, and why nothing was kept if so.
void say_outcome(const RunInfo& info, const Outcome& outcome);

// The last few that were said.
std::vector<Message> recent_messages();

// While this lives a terminal gets no messages, since they would spoil the screen. They follow when
// it goes.
class HeldMessages {
 public:
  HeldMessages();
  HeldMessages(const HeldMessages&) = delete;
  HeldMessages& operator=(const HeldMessages&) = delete;
  ~HeldMessages();
};

// A line that rewrites itself on a terminal, and is nothing elsewhere. Short work never shows it.
class ProgressLine {
 public:
  explicit ProgressLine(bool wanted);
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine();

  [[nodiscard]] bool is_due() { return enabled_ && updates_.is_due(now()); }
  static void show(std::string_view text);

 private:
  bool enabled_;
  Cadence updates_{250'000'000};
};

}  // namespace addrtop::cli
