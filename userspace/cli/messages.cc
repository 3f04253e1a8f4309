#include "cli/messages.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "analysis/report.h"
#include "model/text.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

bool progress_is_shown = false;

// A failure to write here could be told to nobody.
void write_error_stream(std::string text) {
  if (std::exchange(progress_is_shown, false)) text.insert(0, "\r\033[K");
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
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

void say(std::string_view message) {
  write_error_stream(fmt::format("addrtop: {}\n", printable(message)));
}

int say_failure(const std::exception& exception) {
  const Error error = as_error(exception);
  say(error.what());
  write_error_stream(fmt::format("{}  fix: {}\n", error.excerpt(), printable(error.fix())));
  return error.kind() == Error::Kind::usage ? 2 : 1;
}

void say_warnings(const Outcome& outcome) {
  for (const std::string& warning : list_warnings(outcome)) say("warning: " + warning);
}

void say_outcome(const RunInfo& info, const Outcome& outcome) {
  const std::string filtered = describe_filtered(info, outcome.totals);
  say(describe_totals(outcome.totals) + (filtered.empty() ? "" : "; " + filtered));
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
