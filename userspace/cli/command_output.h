#pragma once

#include <array>
#include <string>
#include <thread>

#include "rings/unique_fd.h"

namespace addrtop::cli {

// Keeps what a command would write to the terminal in a private file, for as long as top has the
// screen. A file, unlike a pipe, neither blocks the command nor goes away if addrtop is killed.
class CommandOutput {
 public:
  CommandOutput();
  // Shows the rest, and removes the file.
  ~CommandOutput();

  [[nodiscard]] const std::string& path() const { return path_; }
  // The descriptors for the command's three standard streams; -1 for one that is no terminal.
  [[nodiscard]] std::array<int, 3> streams() const;

  // Shows what there is, and from now on what comes.
  void release();

 private:
  void show_news();

  std::string path_;
  rings::UniqueFd file_;
  rings::UniqueFd nothing_;
  off_t shown_ = 0;
  std::jthread follower_;
};

}  // namespace addrtop::cli
