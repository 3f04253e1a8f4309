#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"
#include "rings/unique_fd.h"
#include "system/procfs.h"

namespace addrtop {

// A child that waits until everything is ready for it. One that was never started is removed;
// one that was is left to run, whatever happens to us. Under sudo it runs as the invoking user.
class Command {
 public:
  // Make the command before any thread, and before signals are caught.
  Command(const std::vector<std::string>& arguments, bool output_to_stderr);
  ~Command();

  [[nodiscard]] u32 pid() const { return static_cast<u32>(pid_); }
  [[nodiscard]] bool is_loaded() const { return state_ != State::waiting; }
  [[nodiscard]] bool is_started() const { return state_ == State::started; }

  // Has the kernel load the program, and holds it before its first instruction.
  void load();
  void start();

  // The exit status as a shell reports it; nothing while the command runs.
  std::optional<int> exit_status();
  // Waits for the exit, and leaves the status for exit_status() to take.
  void wait_until_exited() const;

  // The CPU time in ns of the command and the children that it waited for; 0 until exit_status()
  // has its end.
  [[nodiscard]] u64 cpu_time() const { return cpu_time_; }
  // What /proc said of it at its end; nothing until exit_status() has that.
  [[nodiscard]] std::optional<TaskStatus> last_status() const { return last_status_; }

 private:
  enum class State { waiting, loaded, started };

  void tell_to_exec();
  void check_exec();

  std::string program_;
  bool runs_as_invoker_ = false;
  pid_t pid_ = -1;
  rings::UniqueFd channel_;
  State state_ = State::waiting;
  std::optional<int> exit_status_;
  u64 cpu_time_ = 0;
  std::optional<TaskStatus> last_status_;
};

}  // namespace addrtop
