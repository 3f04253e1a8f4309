#include "cli/messages.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <atomic>
#include <mutex>

#include "analysis/report.h"
#include "model/text.h"
#include "system/launcher.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

constexpr std::size_t most_recent_messages = 100;

struct MessageLog {
  std::mutex mutex;
  std::vector<Message> recent;
  std::optional<std::size_t> held;  // how many, while they are held
};

MessageLog message_log;
std::optional<u64> rank_in_messages;
std::atomic<bool> progress_is_shown = false;

// A failure to write here could be told to nobody.
void write_error_stream(std::string text) {
  if (progress_is_shown.exchange(false)) text.insert(0, "\r\033[K");
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

std::string rank_label() {
  return rank_in_messages ? fmt::format("rank {}: ", *rank_in_messages) : "";
}

void write_message(const Message& message) {
  write_error_stream(fmt::format("addrtop: {}{}\n", rank_label(), printable(message.shown())));
}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return failure("out of memory", "use coarser keys or a narrower filter, or raise the limit");
  }
  return failure(exception.what(),
                 "check the limits with 'ulimit -a', and the host with 'addrtop doctor'");
}

}  // namespace

void label_messages_with_rank() {
  try {
    rank_in_messages = own_job_place().rank;
  } catch (const Error&) {
    // Only a subcommand that needs the rank fails for a bad one.
    rank_in_messages.reset();
  }
}

void say(const Message& message) {
  const std::lock_guard lock(message_log.mutex);
  std::vector<Message>& recent = message_log.recent;
  if (recent.size() == most_recent_messages) recent.erase(recent.begin());
  recent.push_back(message);
  if (message_log.held) {
    ++*message_log.held;
  } else {
    write_message(message);
  }
}

std::vector<Message> recent_messages() {
  const std::lock_guard lock(message_log.mutex);
  return message_log.recent;
}

HeldMessages::HeldMessages() {
  const std::lock_guard lock(message_log.mutex);
  if (::isatty(STDERR_FILENO) != 0) message_log.held = 0;
}

HeldMessages::~HeldMessages() {
  const std::lock_guard lock(message_log.mutex);
  const std::span<const Message> recent = message_log.recent;
  const std::size_t held = std::exchange(message_log.held, {}).value_or(0);
  if (held > recent.size())
    write_message(fmt::format("{} earlier messages are left out", held - recent.size()));
  for (const Message& message : recent.last(std::min(held, recent.size()))) write_message(message);
}

int say_failure(const std::exception& exception) {
  const Error error = as_error(exception);
  say(error.what());
  write_error_stream(
      fmt::format("{}  {}fix: {}\n", error.excerpt(), rank_label(), printable(error.fix())));
  return error.kind() == Error::Kind::usage ? 2 : 1;
}

void say_warnings(const Outcome& outcome) {
  for (const std::string& warning : list_warnings(outcome)) say(as_warning(warning));
}

void say_outcome(const RunInfo& info, const Outcome& outcome) {
  const std::string filtered = describe_filtered(info, outcome.totals);
  say(describe_totals(outcome.totals) + (filtered.empty() ? "" : "; " + filtered));
  if (const std::string coverage = describe_coverage(outcome.totals); !coverage.empty())
    say(coverage);
  if (measures_time(info) && outcome.totals.kept != 0)
    say("these samples measure time, not access counts");
  say_warnings(outcome);
  if (outcome.totals.kept == 0) say(explain_emptiness(info, outcome));
}

ProgressLine::ProgressLine(bool wanted) : enabled_(wanted && ::isatty(STDERR_FILENO) != 0) {}

ProgressLine::~ProgressLine() { write_error_stream({}); }

void ProgressLine::show(std::string_view text) {
  // A line that wraps could not be rewritten.
  winsize window{};
  ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  const std::size_t width = window.ws_col > 1 ? window.ws_col - 1U : 79U;
  write_error_stream(printable(text).substr(0, width));
  progress_is_shown = true;
}

}  // namespace addrtop::cli
