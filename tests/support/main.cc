#define CATCH_CONFIG_RUNNER
#include "support/catch.h"
#include "support/paths.h"

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iostream>

namespace {

bool current_is_skipped = false;

// Catch2 2 has no notion of a skip.
class SkipCounter : public Catch::CATCH_LISTENER_BASE {
 public:
  using CATCH_LISTENER_BASE::CATCH_LISTENER_BASE;

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    if (stats.totals.assertions.failed != 0) {
      ++failed;
    } else {
      ++(current_is_skipped ? skipped : passed);
    }
    current_is_skipped = false;
  }

  static inline int passed = 0;
  static inline int failed = 0;
  static inline int skipped = 0;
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
