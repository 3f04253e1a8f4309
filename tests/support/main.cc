#define CATCH_CONFIG_RUNNER
#include "support/catch.h"
#include "support/paths.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>

namespace {

bool current_is_skipped = false;
const char* const outcomes_path = ::secure_getenv("ADDRTOP_TEST_OUTCOMES");

// Adds a line to the file from which `run_tests` in tools/common.sh learns what to try again.
void log_outcome(const std::string& line) {
  if (outcomes_path != nullptr) std::ofstream(outcomes_path, std::ios::app) << line << '\n';
}

// The name in the form that Catch2's --input-file reads.
std::string escaped_name(const std::string& name) {
  std::string escaped;
  for (const char each : name) {
    if (std::string_view(",\\\"[]~").find(each) != std::string_view::npos) escaped += '\\';
    escaped += each;
  }
  return escaped;
}

// Catch2 2 has no notion of a skip, so the tests are counted here.
class OutcomeCounter : public Catch::CATCH_LISTENER_BASE {
 public:
  using CATCH_LISTENER_BASE::CATCH_LISTENER_BASE;

  void testCaseStarting(const Catch::TestCaseInfo& test) override {
    const bool is_statistical = test.tagsAsString().find("[statistical]") != std::string::npos;
    current_ = (is_statistical ? " statistical " : " exact ") + escaped_name(test.name);
    current_is_skipped = false;
  }

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    std::string outcome = current_is_skipped ? "skipped" : "passed";
    if (stats.totals.assertions.failed != 0) outcome = "failed";
    ++counts[outcome];
    log_outcome(outcome + current_);
  }

  static inline std::map<std::string, int> counts;

 private:
  std::string current_;
};

}  // namespace

CATCH_REGISTER_LISTENER(OutcomeCounter)

bool test::runs_if(bool condition, const std::string& reason) {
  if (condition) return true;
  current_is_skipped = true;
  std::cout << "SKIPPED " << Catch::getResultCapture().getCurrentTestName() << ": " << reason
            << '\n';
  return false;
}

bool test::runs_as_root() {
  if (::secure_getenv("CI") != nullptr) REQUIRE(::geteuid() == 0);
  return runs_if(::geteuid() == 0, "loading BPF programs needs root");
}

bool test::has_captures() {
  return runs_if(std::filesystem::exists(paths::captures_folder),
                 std::string("there is no folder ") + paths::captures_folder);
}

int main(int argc, char** argv) {
  // A child that exits early must fail its test, not end the run.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  // Or under sudo, addrtop would run the tests' commands as the invoking user.
  ::unsetenv("SUDO_UID");
  // Some tests run this program again, which must not add to the log.
  ::unsetenv("ADDRTOP_TEST_OUTCOMES");
  // RapidCheck would draw a new seed for each run. One in RC_PARAMS comes later, and so wins.
  const char* given = ::secure_getenv("RC_PARAMS");
  ::setenv("RC_PARAMS", (std::string("seed=1 ") + (given != nullptr ? given : "")).c_str(), 1);

  const int status = Catch::Session().run(argc, argv);
  log_outcome("end");
  // With a log, its reader gives the totals, which may come from two runs.
  if (outcomes_path == nullptr) {
    auto& counts = OutcomeCounter::counts;
    std::cout << counts["passed"] << " passed, " << counts["failed"] << " failed, "
              << counts["skipped"] << " skipped\n";
  }
  return status;
}
