#define CATCH_CONFIG_RUNNER
#include "support/catch.h"
#include "support/paths.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

bool current_is_skipped = false;

// In the form that Catch2's --input-file reads.
void list_as_failed(const std::string& name) {
  const char* path = ::secure_getenv("ADDRTOP_FAILED_TESTS");
  if (path == nullptr) return;
  std::ofstream list(path, std::ios::app);
  for (const char each : name) {
    if (std::string_view(",\\\"[]~").find(each) != std::string_view::npos) list << '\\';
    list << each;
  }
  list << '\n';
}

// Catch2 2 has no notion of a skip.
class SkipCounter : public Catch::CATCH_LISTENER_BASE {
 public:
  using CATCH_LISTENER_BASE::CATCH_LISTENER_BASE;

  void testCaseStarting(const Catch::TestCaseInfo& test) override { current_name_ = test.name; }

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    if (stats.totals.assertions.failed != 0) {
      ++failed;
      list_as_failed(current_name_);
    } else {
      ++(current_is_skipped ? skipped : passed);
    }
    current_is_skipped = false;
  }

  static inline int passed = 0;
  static inline int failed = 0;
  static inline int skipped = 0;

 private:
  std::string current_name_;
};

}  // namespace

CATCH_REGISTER_LISTENER(SkipCounter)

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
  const int status = Catch::Session().run(argc, argv);
  std::cout << SkipCounter::passed << " passed, " << SkipCounter::failed << " failed, "
            << SkipCounter::skipped << " skipped\n";
  return status;
}
