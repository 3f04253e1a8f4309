#include "support/stat.h"

#include <filesystem>

#include "support/known_faults.h"

using namespace test;

namespace {

constexpr std::uint64_t stat_pages = 6000;
const std::uint64_t stat_faults = sum(expected_faults(stat_pages));

// A process takes a few faults of its own beside the known ones: stacks, and copies after a fork.
void check_known_faults(std::uint64_t counted, std::uint64_t expected = stat_faults) {
  CHECK(counted >= expected);
  CHECK(counted < expected + 400);
}

Arguments faulting(const std::string& program, const Arguments& more = {}) {
  return workload + Arguments{program, std::to_string(stat_pages), "2"} + more;
}

std::vector<json> count_one_round(Process& target, const Arguments& flags) {
  Counting counting(Arguments{"-e", "page-faults"} + flags);
  target.send_line();
  target.wait_for("done");
  return counting.stop();
}

void write_cache_files(const std::string& folder, const Row& files) {
  std::filesystem::create_directories(folder);
  for (const auto& [name, text] : files) write_file(std::filesystem::path(folder) / name, text);
}

}  // namespace

TEST_CASE("stat counts a command's known faults", "[counting]") {
  NEEDS_ROOT();
  const json counts =
      stat_of("page-faults,{minor-faults,task-clock}:u", Arguments{"--"} + faulting("pages"));
  check_known_faults(counts["counts"]["page-faults"]);
  check_known_faults(counts["counts"]["minor-faults:u"]);
  CHECK(counts["measured"]["page-faults"] == 1);
  CHECK(counts["units"] == json{{"task-clock:u", "ns"}});
}

TEST_CASE("stat and perf stat count the same faults of a running process", "[counting]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("perf --version").status == 0, "perf is not installed");
  Process target(faulting("pages", {"wait"}));
  target.wait_for("ready");
  // Until it sleeps in its read, it may fault between the starts of the two.
  wait_until(
      [&] {
        return read_file("/proc/" + target.pid_text() + "/stat").find(") S ") != std::string::npos;
      },
      "the workload to sleep");
  Process perf({"perf", "stat", "-x,", "-e", "page-faults", "-p", target.pid_text(), "--", "sh",
                "-c", "echo armed; read line"});
  perf.wait_for("armed");
  Counting counting({"-e", "page-faults", "-p", target.pid_text()});
  target.send_line();
  target.finish();
  const std::uint64_t ours = json::parse(counting.finish().out)["counts"]["page-faults"];
  check_known_faults(ours);
  CHECK_THAT("\n" + perf.finish().err, contains("\n" + std::to_string(ours) + ",,page-faults"));
}

TEST_CASE("stat -p follows present and future threads and children, interval by interval",
          "[counting]") {
  NEEDS_ROOT();
  Process target(faulting("family", {"wait"}));
  target.wait_for("ready");
  Counting counting({"-e", "page-faults", "-p", target.pid_text(), "--interval", "5ms"});
  counting.wait_for("\"counts\"");
  target.send_line();
  target.wait_for("done");
  const std::vector<json> frames = counting.stop();
  CHECK(frames.size() > 1);
  std::uint64_t faults = 0;
  std::uint64_t time = 0;
  for (const json& frame : frames) {
    faults += frame["counts"]["page-faults"].get<std::uint64_t>();
    time += frame["elapsed_ns"].get<std::uint64_t>();
  }
  check_known_faults(faults);
  CHECK(frames.back()["time_ns"] == time);
}

TEST_CASE("stat -t counts one thread", "[counting]") {
  NEEDS_ROOT();
  Process target(faulting("pages", {"wait"}));
  target.wait_for("ready");
  const std::string tid = split(target.out().substr(target.out().find("thread 1 ") + 9), '\n')[0];
  check_known_faults(count_one_round(target, {"-t", tid}).at(0)["counts"]["page-faults"],
                     sum(expected_faults(stat_pages, 1, 2)));
}

TEST_CASE("stat -C beside -p counts the process on those CPUs, unscaled", "[counting]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("taskset -c 0 true && taskset -c 1 true").status == 0, "it needs CPUs 0 and 1");
  Process target(Arguments{"taskset", "-c", "1"} + faulting("pages", {"wait"}));
  target.wait_for("ready");
  Counting elsewhere({"-e", "page-faults", "-p", target.pid_text(), "-C", "0"});
  const json both = count_one_round(target, {"-p", target.pid_text(), "-C", "0-1"}).at(0);
  check_known_faults(both["counts"]["page-faults"]);
  CHECK(elsewhere.stop().at(0)["counts"]["page-faults"] == 0);
}

TEST_CASE("stat -u counts a user's processes", "[counting]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::permissions(".", std::filesystem::perms::all);
  std::filesystem::copy(paths::workload, "workload");
  const auto uid = static_cast<uid_t>(3'000'000 + ::getpid());
  Process target({"./workload", "pages", std::to_string(stat_pages), "2", "wait"}, [uid] {
    if (::setuid(uid) != 0) ::_exit(1);
  });
  target.wait_for("ready");
  check_known_faults(
      count_one_round(target, {"-u", std::to_string(uid)}).at(0)["counts"]["page-faults"]);
}

TEST_CASE("stat -a counts on every CPU until --duration is over", "[counting]") {
  NEEDS_ROOT();
  const json counts = stat_of("cpu-clock", {"-a", "--duration", "50ms"});
  CHECK(counts["elapsed_ns"] >= 50'000'000);
  CHECK(counts["counts"]["cpu-clock"] >= 49'000'000 * ::sysconf(_SC_NPROCESSORS_ONLN));
}

TEST_CASE("stat keeps data and talk apart, and passes on the command's status", "[counting]") {
  NEEDS_ROOT();
  const Arguments command{"--", "sh", "-c", "echo hello; exit 7"};
  const Finished table = run(addrtop_cli + Arguments{"stat"} + command);
  CHECK(table.status == 7);
  for (const char* text : {"hello", "task-clock", "context-switches", "page-faults"}) {
    CHECK_THAT(table.out, contains(text));
  }

  const Finished csv =
      run(addrtop_cli + Arguments{"stat", "--format", "csv", "-e", "software/config=2,config1=0/"} +
          command);
  CHECK(csv.status == 7);
  CHECK_THAT(csv.err, contains("hello"));
  const std::vector<Row> rows = parse_table(csv.out, ',');
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].at("event") == "software/config=2,config1=0/");
  CHECK(number(rows[0].at("value")) > 0);
  CHECK(stat_of(R"(faults/name=a"b/)", {"--", "true"})["counts"].contains("a\"b"));
  CHECK(run(stat_as_json + Arguments{"--", "sh", "-c", "kill -9 $$"}).status == 137);
}

TEST_CASE("stat refuses bad input before it starts the command", "[counting]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [flags, status, message] = GENERATE(table<Arguments, int, std::string>({
      {{"-e", "page-fautls"}, 2, "the nearest is 'page-faults'"},
      {{"-e", "PAPI_NO_SUCH"}, 2, "unknown preset"},
      {{"-e", "{cs,faults"}, 2, "lacks its last }"},
      {{"-e", ""}, 2, "is empty"},
      {{"-e", "mem:variable"}, 2, "give its address"},
      {{"-e", "cs", "--resctrl", "/no/such"}, 2, "none of its events"},
      {{"--interval", "0"}, 2, "a length of time"},
      {{"-p", "2147483647"}, 1, "no running process"},
      {{"-e", "software/config=999/"}, 1, "cannot count"},
      {{"--resctrl", "/no/such"}, 1, "no resctrl monitoring data"},
  }));
  const Finished finished = run(stat_as_json + flags + Arguments{"--", "touch", "started"});
  CHECK(finished.status == status);
  CHECK_THAT(finished.err, contains(message));
  CHECK(finished.out.empty());
  CHECK_FALSE(std::filesystem::exists("started"));
}

TEST_CASE("an event that the host lacks is null, and the others are counted", "[counting]") {
  NEEDS_ROOT();
  const Finished finished =
      succeed(stat_as_json + Arguments{"-e", "{software/config=999/,page-faults}", "--", "true"});
  const json counts = json::parse(finished.out);
  CHECK(counts["counts"].at("software/config=999/").is_null());
  CHECK(counts["unavailable"].size() == 1);
  CHECK(counts["counts"]["page-faults"] > 0);
  CHECK_THAT(finished.err, contains("warning: software/config=999/"));
}

TEST_CASE("list says of each preset how the host counts it, or why not", "[counting]") {
  NEEDS_ROOT();
  const json found =
      json::parse(succeed(addrtop_cli + Arguments{"list", "PAPI_TOT_INS", "--format", "json"}).out);
  REQUIRE(found.size() == 1);
  CHECK(found[0]["kind"] == "preset");
  SKIP_UNLESS(shell("perf --version").status == 0, "perf is not installed");
  const bool perf_has_it =
      shell("perf stat -e instructions true").err.find("not supported") == std::string::npos;
  CHECK(found[0]["available"] == perf_has_it);
  CHECK_THAT(found[0]["detail"], contains(perf_has_it ? "= instructions" : "missing hardware"));
}

TEST_CASE("stat --resctrl reads a group's levels and the growth of its totals", "[counting]") {
  const ScratchFolder folder;
  write_cache_files(
      "group/mon_data/mon_L3_00",
      {{"llc_occupancy", "4096"}, {"mbm_total_bytes", "1000"}, {"mbm_local_bytes", "5"}});
  write_cache_files(
      "group/mon_data/mon_L3_01",
      {{"llc_occupancy", "8192"}, {"mbm_total_bytes", "70"}, {"mbm_local_bytes", "Unavailable"}});
  const json counts = json::parse(
      succeed(stat_as_json + Arguments{"--resctrl", std::filesystem::absolute("group"), "--", "sh",
                                       "-c", "echo 1640 >group/mon_data/mon_L3_00/mbm_total_bytes"})
          .out)["counts"];
  CHECK(counts ==
        json{{"llc_occupancy", 12288}, {"mbm_total_bytes", 640}, {"mbm_local_bytes", nullptr}});
}
