#include "cli/command_output.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "model/error.h"

namespace addrtop::cli {

CommandOutput::CommandOutput() : nothing_(::open("/dev/null", O_RDONLY | O_CLOEXEC)) {
  const char* folder = ::secure_getenv("TMPDIR");
  if (folder == nullptr || *folder == '\0') folder = "/tmp";
  path_ = fmt::format("{}/addrtop-output-XXXXXX", folder);
  file_ = rings::UniqueFd(::mkostemp(path_.data(), O_APPEND | O_CLOEXEC));
  if (file_.get() >= 0) return;
  throw failure(
      fmt::format("cannot keep the command's output in {}: {}", folder, errno_text(errno)),
      "set TMPDIR to a folder that you can write to, or use --batch");
}

CommandOutput::~CommandOutput() {
  follower_ = {};
  show_news();
  ::unlink(path_.c_str());
}

std::array<int, 3> CommandOutput::streams() const {
  return {::isatty(STDIN_FILENO) != 0 ? nothing_.get() : -1, file_.get(),
          ::isatty(STDERR_FILENO) != 0 ? file_.get() : -1};
}

void CommandOutput::release() {
  show_news();
  follower_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); show_news())
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
  });
}

void CommandOutput::show_news() {
  std::array<char, 16384> bytes{};
  for (ssize_t count = 0; (count = ::pread(file_.get(), bytes.data(), bytes.size(), shown_)) > 0;) {
    const ssize_t written = ::write(STDOUT_FILENO, bytes.data(), static_cast<std::size_t>(count));
    if (written < 0 && errno != EINTR) return;
    shown_ += std::max<ssize_t>(written, 0);
  }
}

}  // namespace addrtop::cli
