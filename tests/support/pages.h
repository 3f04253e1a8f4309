#pragma once

#include <random>

#include "model/clock.h"
#include "support/made_up_run.h"
#include "support/report_rows.h"

// For the tests of footprints, pages and nodes.
namespace test {

constexpr u64 mebibyte = u64{1} << 20;
constexpr u64 made_up_block = u64{0x7f} << 40;

// Adds samples like `first`, all over the `bytes` from its address on.
inline MadeUpRun& tick_at_random(MadeUpRun& run, Tick first, u64 bytes, int samples) {
  std::mt19937_64 random(bytes + first.pid);
  const u64 start = first.addr;
  for (int i = 0; i < samples; ++i) {
    first.addr = start + random() % bytes / 8 * 8;
    run.tick(first);
  }
  return run;
}

// Of the default report on addrtop.data.
inline json advice_of_kind(const std::string& kind) {
  json found = json::array();
  const json whole = any_report({});
  for (const json& advice : whole.at("advice")) {
    if (advice["kind"] == kind) found.push_back(advice);
  }
  return found;
}

inline bool gives_huge_pages_on_request() {
  return read_file("/sys/kernel/mm/transparent_hugepage/enabled").find("[madvise]") !=
         std::string::npos;
}

inline const Arguments pages_workload{paths::workloads_folder + std::string("/pages/pages")};

// The workload `pages`, once its memory is set up.
class PagesProgram : public Process {
 public:
  explicit PagesProgram(const Arguments& arguments) : Process(pages_workload + arguments) {
    wait_for("ready ");
  }

  [[nodiscard]] u64 block() const { return number(split(split(out(), '\n').at(0), ' ').at(1)); }

  [[nodiscard]] u64 bytes_in_huge_pages() const {
    const std::string sums = read_file("/proc/" + pid_text() + "/smaps_rollup");
    const std::string key = "AnonHugePages:";
    return std::stoull(sums.substr(sums.find(key) + key.size())) * 1024;
  }

  // Records until the program has had `cpu_ns` more of CPU time, however busy the host is.
  void record(const Arguments& flags, u64 cpu_ns) const {
    Recording recording(flags + Arguments{"-p", pid_text()});
    const u64 end = cpu_time() + cpu_ns;
    wait_until([&] { return cpu_time() >= end; }, "the program's work");
    recording.stop();
  }

 private:
  [[nodiscard]] u64 cpu_time() const {
    clockid_t clock{};
    timespec time{};
    if (::clock_getcpuclockid(pid(), &clock) != 0 || ::clock_gettime(clock, &time) != 0)
      throw std::runtime_error("the program is gone");
    return addrtop::nanoseconds_of(time);
  }
};

}  // namespace test

// Within a factor of 1.5.
#define CHECK_NEAR_SIZE(estimate, truth)  \
  do {                                    \
    CHECK((estimate) >= (truth) / 3 * 2); \
    CHECK((estimate) <= (truth) / 2 * 3); \
  } while (false)
