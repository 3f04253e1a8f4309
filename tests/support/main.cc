#define CATCH_CONFIG_RUNNER
#include "support/catch.h"
#include "support/paths.h"

#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace {

bool current_is_skipped = false;

struct CpuTicks {
  std::uint64_t used = 0;
  std::uint64_t stolen = 0;  // by the hypervisor

  static CpuTicks now() {
    std::ifstream totals("/proc/stat");
    totals.ignore(3);
    std::array<std::uint64_t, 8> ticks{};
    for (std::uint64_t& each : ticks) totals >> each;
    const auto [user, nice, system, idle, iowait, irq, softirq, steal] = ticks;
    return {user + nice + system + irq + softirq, steal};
  }

  [[nodiscard]] bool was_disturbed_since(const CpuTicks& start) const {
    return (stolen - start.stolen) * 20 > used - start.used;
  }
};

// In the form that Catch2's --input-file reads.
void add_to_list(const char* variable, const std::string& name) {
  const char* path = ::secure_getenv(variable);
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

  void testCaseStarting(const Catch::TestCaseInfo& test) override {
    current_name_ = test.name;
    ticks_at_start_ = CpuTicks::now();
  }

  void testCaseEnded(const Catch::TestCaseStats& stats) override {
    if (stats.totals.assertions.failed != 0) {
      ++failed;
      add_to_list("ADDRTOP_FAILED_TESTS", current_name_);
      if (CpuTicks::now().was_disturbed_since(ticks_at_start_))
        add_to_list("ADDRTOP_DISTURBED_TESTS", current_name_);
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
  CpuTicks ticks_at_start_;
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
