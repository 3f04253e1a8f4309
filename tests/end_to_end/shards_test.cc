#include <sched.h>

#include <csignal>

#include "support/known_faults.h"

namespace test {
namespace {

const Arguments two_consumers{"--consumers", "2"};

std::vector<std::string> usable_cpus() {
  cpu_set_t allowed;
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<std::string> cpus;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(std::to_string(cpu));
  }
  return cpus;
}

// The same work on the first CPU and on the last, which have different consumers.
std::string on_both_ends(const std::string& job) {
  const auto cpus = usable_cpus();
  return "for cpu in " + cpus.front() + " " + cpus.back() + "; do taskset -c $cpu " + workload[0] +
         " " + job + " & done; wait";
}

Counts doubled(Counts counts) {
  for (auto& entry : counts) entry.second *= 2;
  return counts;
}

}  // namespace

TEST_CASE("two consumers record every fault once, with its names", "[threads]") {
  NEEDS_ROOT();
  SKIP_UNLESS(usable_cpus().size() > 1, "it needs two CPUs");
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--ring-size", "16M"} +
          two_consumers + Arguments{"--", "sh", "-c", on_both_ends("pages 15000 1")});
  check_equal(traced_faults(), doubled(expected_faults(15000)));
  const json result = report(only_region + Arguments{"--by", "cpu,comm,mapping"});
  CHECK(result["complete"] == true);
  CHECK(result["totals"]["lost"] == 0);
  REQUIRE(result["rows"].size() == 2);
  for (const json& row : result["rows"]) {
    CHECK(json{row["comm"], row["mapping"], row["samples"]} ==
          json{"worker-0", "[anon]", sum(expected_faults(15000))});
  }
  std::vector<std::uint64_t> times;
  for (const Row& row : trace("time")) times.push_back(number(row.at("time")));
  CHECK(std::ranges::is_sorted(times));
}

TEST_CASE("two consumers fold what overflows the kernel's tables", "[threads]") {
  NEEDS_ROOT();
  SKIP_UNLESS(usable_cpus().size() > 1, "it needs two CPUs");
  const ScratchFolder folder;
  succeed(addrtop_cli +
          Arguments{"record", "--source", "faults", "--by", "addr", "--table-slots", "2"} +
          only_region + two_consumers + Arguments{"--", "sh", "-c", on_both_ends("pages 9000 2")});
  Counts counts;
  const json result = report();
  for (const json& row : result["rows"])
    counts[number(row["addr"])] += row["samples"].get<std::uint64_t>();
  check_equal(counts, doubled(expected_faults(9000)));
  CHECK(result["complete"] == true);
}

TEST_CASE("with two consumers, timer samples still get their addresses", "[threads]") {
  NEEDS_ROOT();
  SKIP_UNLESS(usable_cpus().size() > 1, "it needs two CPUs");
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "timer"} + two_consumers +
          Arguments{"--", "sh", "-c", on_both_ends("spin 300")});
  const json result =
      report({"--by", "object,cpu", "--filter", "object == \"shop::after_counter\""});
  CHECK(result["rows"].size() == 2);
  CHECK(result["complete"] == true);
}

TEST_CASE("a killed run with two consumers leaves what they had read") {
  NEEDS_ROOT();
  SKIP_UNLESS(usable_cpus().size() > 1, "it needs two CPUs");
  const ScratchFolder folder;
  Process target(workload + Arguments{"pages", "3000", "2", "wait"});
  target.wait_for("ready");
  Recording recording(only_region + two_consumers +
                      Arguments{"--source", "faults", "-p", target.pid_text()});
  const std::string shards = "grep -l addrtop-shard /proc/" + recording.pid_text() + "/task/*/comm";
  wait_until([&] { return split(shell(shards).out, '\n').size() == 2; }, "two consumers");
  target.send_line();
  wait_until([] { return traced_faults() == expected_faults(3000); }, "the samples on disk");
  recording.signal(SIGKILL);
  recording.finish();
  const json result = report();
  CHECK(result["complete"] == false);
  CHECK(result["totals"]["kept"] == sum(expected_faults(3000)));
  CHECK(result["totals"]["lost"] == 0);
}

TEST_CASE("wherever a recording by two consumers is cut, its samples have their names") {
  NEEDS_ROOT();
  SKIP_UNLESS(usable_cpus().size() > 1, "it needs two CPUs");
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--ring-size", "16M"} +
          only_region + two_consumers + Arguments{"--", "sh", "-c", on_both_ends("pages 30000 1")});
  const std::string whole = read_file("addrtop.data");
  std::uint64_t samples = 0;
  for (std::size_t eighths = 1; eighths < 8; ++eighths) {
    write_file("cut.data", whole.substr(0, whole.size() * eighths / 8));
    const json result = report({"-i", "cut.data", "--by", "mapping"});
    for (const json& row : result["rows"]) CHECK(row["mapping"] == "[anon]");
    samples += result["totals"]["kept"].get<std::uint64_t>();
  }
  CHECK(samples > 0);
}

TEST_CASE("--consumers is refused where one thread must see every sample") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [flags, cause] = GENERATE(table<Arguments, std::string>({
      {{"--path", "mmap"}, "the mmap path"},
      {{"--by", "function"}, "need names"},
      {{"--filter", "object == \"x\""}, "applied in userspace"},
  }));
  const Finished refused = run(addrtop_cli + Arguments{"record", "--source", "faults"} +
                               two_consumers + flags + Arguments{"--", "true"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, contains(cause));
}

}  // namespace test
