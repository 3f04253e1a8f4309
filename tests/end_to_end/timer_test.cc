#include <csignal>
#include <filesystem>
#include <sstream>

#include "support/addrtop.h"
#include "support/sanitizers.h"

namespace test {
namespace {

const std::string patterns_folder = std::string(paths::workloads_folder) + "/patterns/";
const std::string patterns = patterns_folder + "patterns";
const Arguments timer{"--source", "timer"};
const Arguments fast_timer = timer + Arguments{"-F", "4000"};

std::vector<std::string> pattern_builds() {
  std::vector<std::string> builds;
  for (const char* build : {"-gcc-pie", "-gcc-fixed", "-clang-pie", "-clang-fixed"}) {
    builds.push_back(patterns + build);
    builds.push_back(patterns + build + "-stripped");
  }
  return builds;
}

// As the workload printed it.
struct PatternRange {
  PatternRange(const std::string& output, const std::string& name) {
    const auto words = split(output.substr(output.find("range " + name + " ")), ' ');
    start = number(words.at(2));
    size = number(split(words.at(3), '\n')[0]);
  }

  [[nodiscard]] bool holds(const std::string& address) const {
    return !address.empty() && number(address) - start < size;
  }

  std::uint64_t start;
  std::uint64_t size;
};

// Returns what the workload printed.
std::string record_pattern(const Arguments& flags, const Arguments& command) {
  return succeed(addrtop_cli + Arguments{"record"} + flags + Arguments{"--"} + command).out;
}

std::vector<Row> user_samples(const std::string& fields = "addr,recovery") {
  return trace(fields, {"-i", "addrtop.data", "--filter", "!kernel"});
}

template <typename Predicate>
double share_of_samples(const std::vector<Row>& samples, Predicate counts) {
  REQUIRE(samples.size() >= 50);
  return static_cast<double>(std::ranges::count_if(samples, counts)) /
         static_cast<double>(samples.size());
}

double share_in_range(const std::vector<Row>& samples, const PatternRange& range) {
  return share_of_samples(samples,
                          [&](const Row& sample) { return range.holds(sample.at("addr")); });
}

double share_with_recovery(const std::vector<Row>& samples, const std::string& recovery) {
  return share_of_samples(samples,
                          [&](const Row& sample) { return sample.at("recovery") == recovery; });
}

// A workload that runs until the test ends.
struct RunningPattern : Process {
  RunningPattern(const std::string& program, const std::string& name)
      : Process({program, name, "600000"}) {
    wait_for("ready");
  }

  void run_for(std::uint64_t cpu_milliseconds) const {
    const auto ticks = [this] {
      const auto fields = split(read_file("/proc/" + pid_text() + "/stat"), ' ');
      return number(fields.at(13)) + number(fields.at(14));
    };
    const std::uint64_t end = ticks() + cpu_milliseconds / 10;
    wait_until([&] { return ticks() >= end; }, "the workload to run");
  }
};

// Samples for ever longer, until 30 samples pass `filter`, and returns those.
std::vector<Row> enough_samples(const RunningPattern& pattern, const std::string& filter,
                                const Arguments& launcher = {}) {
  for (std::uint64_t milliseconds = 400;; milliseconds *= 2) {
    succeed(launcher + addrtop_cli +
            Arguments{"record", "-p", pattern.pid_text(), "--duration",
                      std::to_string(milliseconds) + "ms"} +
            fast_timer);
    auto samples = trace("addr,op,recovery", {"-i", "addrtop.data", "--filter", filter});
    if (samples.size() >= 30) return samples;
    REQUIRE(milliseconds < 10'000);
  }
}

struct StepTally {
  std::uint64_t right = 0;
  std::uint64_t wrong = 0;
  std::uint64_t wrong_though_exact = 0;
  std::size_t instructions = 0;
};

StepTally single_step(const RunningPattern& pattern) {
  std::istringstream lines(
      succeed({patterns_folder + "stepper", pattern.pid_text(), "3", "300"}).out);
  StepTally tally;
  std::string ip;
  std::string recovery;
  for (std::uint64_t right = 0, wrong = 0; lines >> ip >> recovery >> right >> wrong;) {
    tally.right += right;
    tally.wrong += wrong;
    if (recovery == "exact") tally.wrong_though_exact += wrong;
    ++tally.instructions;
  }
  return tally;
}

}  // namespace

TEST_CASE("recipes agree with single-stepping, in every build of every workload", "[timer]") {
  NEEDS_PLAIN_BUILD("it runs no sanitized program");
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string name = GENERATE("atomic", "sharing", "gather", "hash", "stream", "chase");
  for (const std::string& build : pattern_builds()) {
    INFO(build << ' ' << name);
    const StepTally tally = single_step(RunningPattern(build, name));
    CHECK(tally.wrong_though_exact == 0);
    if (name == "chase") {
      CHECK(tally.wrong == 0);
    } else {
      CHECK(tally.right >= 20);
      CHECK(tally.wrong * 99 <= tally.right);
    }
  }
}

TEST_CASE("recipes agree with single-stepping, in one build of each workload",
          "[.][timer][arm64]") {
  const ScratchFolder folder;
  const std::string name =
      GENERATE("atomic", "sharing", "gather", "hash", "stream", "chase", "vdso");
  INFO(name);
  const StepTally tally = single_step(RunningPattern(patterns, name));
  CHECK(tally.wrong_though_exact == 0);
  CHECK(tally.wrong * 99 <= tally.right);
  // The loads of these two overwrite a register of their own address.
  CHECK((tally.right >= 20 || name == "chase" || name == "gather"));
}

TEST_CASE("recipes agree with single-stepping for rare forms and the vdso", "[timer]") {
  NEEDS_ROOT();
  NEEDS_X86();
  const ScratchFolder folder;
  const StepTally tally = single_step(RunningPattern(patterns, GENERATE("forms", "vdso")));
  CHECK(tally.instructions >= 20);
  CHECK(tally.wrong_though_exact == 0);
}

TEST_CASE("most samples of gather and hash have an address, and it is in the table",
          "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string name = GENERATE("gather", "hash");
  for (const char* build :
       {"-gcc-pie", "-gcc-fixed-stripped", "-clang-pie-stripped", "-clang-fixed"}) {
    INFO(build << ' ' << name);
    const std::string output = record_pattern(fast_timer, {patterns + build, name, "200"});
    const auto samples = user_samples();
    const double in_table = share_in_range(samples, {output, "hot"});
    CHECK(in_table >= 0.85);
    // The others are the loader's and the clock's.
    CHECK(in_table >= 0.97 * share_of_samples(samples, [](const Row& sample) {
                        return !sample.at("addr").empty();
                      }));
  }
}

TEST_CASE("a chase that overwrites its base keeps its samples, without addresses",
          "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const RunningPattern pattern(patterns + GENERATE("-gcc-pie-stripped", "-clang-fixed"), "chase");
  Recording recording(fast_timer + Arguments{"-p", pattern.pid_text()});
  pattern.run_for(150);
  recording.stop();
  const auto samples = user_samples("addr,recovery,op,width");
  CHECK(share_of_samples(samples, [](const Row& sample) {
          return sample == Row{{"addr", ""},
                               {"recovery", "register-overwritten"},
                               {"op", "load"},
                               {"width", "8"}};
        }) > 0.9);
  CHECK(share_in_range(samples, {pattern.out(), "hot"}) == 0);
}

TEST_CASE("a pointer that its own load has overwritten is read again", "[timer]") {
  NEEDS_ROOT();
  NEEDS_X86();
  const ScratchFolder folder;
  const RunningPattern pattern(patterns, "pointers");
  const PatternRange table(pattern.out(), "hot");
  // A few may be the C library's.
  const auto samples = enough_samples(pattern, "recovery == reread");
  CHECK(2 * std::ranges::count_if(samples,
                                  [&](const Row& sample) {
                                    return table.holds(sample.at("addr")) &&
                                           number(sample.at("addr")) % 64 == 8;
                                  }) >
        std::ssize(samples));
}

TEST_CASE("the kernel's copies name the user's buffers, and its own addresses take a right",
          "[timer]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments launcher = GENERATE(Arguments{}, Arguments{"setpriv", "--bounding-set=-syslog"});
  const bool may_see = !succeed(launcher + Arguments{"grep", "-m1", " T ", "/proc/kallsyms"})
                            .out.starts_with("0000");
  const RunningPattern pattern(patterns, "copies");
  for (const auto& [name, op] : {std::pair{"source", "load"}, {"target", "store"}}) {
    const PatternRange buffer(pattern.out(), name);
    // Before it copies, the kernel may touch a buffer's first bytes for other reasons.
    const std::string inside = hex(buffer.start + 64) + ".." + hex(buffer.start + buffer.size - 64);
    for (const Row& sample : enough_samples(pattern, "kernel && addr in " + inside, launcher))
      REQUIRE(sample.at("op") == op);
  }
  if (may_see) {
    enough_samples(pattern, "kernel && addr >= 0x8000000000000000", launcher);
  } else {
    for (const Row& sample : trace("addr"))
      REQUIRE((sample.at("addr").empty() || number(sample.at("addr")) >> 63 == 0));
  }
}

TEST_CASE("contended words get the samples, and their decoy does not", "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  const std::string output =
      record_pattern(fast_timer + Arguments{"--path", path}, {patterns, "sharing", "100"});
  CHECK(share_in_range(user_samples(), {output, "hot"}) > 0.8);
  CHECK(share_in_range(user_samples(), {output, "decoy"}) < 0.1);
}

TEST_CASE("a hot 2 MiB block is found in an 8 GiB mapping", "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string output =
      record_pattern(timer + Arguments{"--by", "bucket", "--bucket", "2M", "--filter", "!kernel"},
                     {patterns, "needle", "500"});
  json rows = report()["rows"];
  const auto has_no_bucket = [](const json& row) { return row["bucket"].is_null(); };
  rows.erase(std::remove_if(rows.begin(), rows.end(), has_no_bucket), rows.end());
  REQUIRE(rows.size() > 5);
  CHECK(rows[0]["bucket"] == hex(PatternRange(output, "hot").start));
  CHECK(rows[0]["samples"].get<int>() > 5 * rows[1]["samples"].get<int>());
}

TEST_CASE("the default rate does not lock step with a cycle of 1 ms", "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string output = record_pattern(timer, {patterns, "cycle", "1000"});
  const auto samples = user_samples("addr,period");
  // In lock step it would be 0 or 1. The phase goes round three times, and each preemption moves
  // it.
  CHECK(share_in_range(samples, {output, "quarter"}) == Approx(0.25).margin(0.2));
  CHECK(samples.size() == Approx(1000).margin(200));
  // A busy machine shifts the phase by itself, so check the period too: 500 samples span the cycle.
  CHECK(number(samples[0].at("period")) >= 1'002'000);
}

TEST_CASE("timer samples are filtered and counted exactly, with or without a recipe",
          "[timer][live][lengthy]") {
  NEEDS_ROOT();
  NEEDS_X86();
  const ScratchFolder folder;
  const RunningPattern pattern(patterns, "string");
  const PatternRange block(pattern.out(), "hot");
  const std::uint64_t middle = block.start + block.size / 2;
  const std::string filter =
      "addr in " + hex(block.start) + ".." + hex(middle) + " && comm == patterns";
  const std::string path = GENERATE("bpf", "mmap");
  const Arguments counting = GENERATE(Arguments{}, Arguments{"--by", "page,op"});
  Recording recording(timer + counting +
                      Arguments{"--path", path, "--filter", filter, "-p", pattern.pid_text()});
  pattern.run_for(300);
  recording.stop();
  const json counted = report({"--by", "page,op"});
  CHECK(counted["totals"]["kept"] >= 30);
  CHECK(counted["totals"]["filtered"] >= 30);
  CHECK(counted["totals"]["lost"] == 0);
  for (const json& row : counted["rows"]) {
    CHECK(number(row["page"]) - block.start < block.size / 2);
    CHECK(row["op"] == "store");
  }
}

TEST_CASE("once it has the recipes, the kernel counts by address on its own",
          "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const RunningPattern pattern(patterns, "local");
  // These rings hold some 40 samples with their registers.
  Recording recording(fast_timer + Arguments{"--by", "addr,recovery", "--ring-size", "16K", "-p",
                                             pattern.pid_text()});
  pattern.run_for(300);
  recording.pause();
  pattern.run_for(300);
  recording.signal(SIGCONT);
  recording.stop();
  const json counted = report();
  CHECK(counted["rows"][0]["addr"] == hex(PatternRange(pattern.out(), "hot").start));
  CHECK(counted["rows"][0]["recovery"] == "exact");
  CHECK(counted["rows"][0]["samples"].get<double>() >
        0.8 * counted["totals"]["seen"].get<double>());
}

TEST_CASE("a timer recording replays, and its rows keep their recovery", "[timer][live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record_pattern(timer + Arguments{"-o", "first.data"}, {patterns, "syscalls", "200"});
  std::map<std::string, std::uint64_t> expected;
  for (const Row& sample : trace("recovery", {"-i", "first.data"}))
    ++expected[sample.at("recovery")];
  CHECK(expected.size() >= 2);
  succeed(addrtop_cli + Arguments{"record", "--replay", "first.data", "--by", "recovery"});
  std::map<std::string, std::uint64_t> replayed;
  const json counted = report();
  for (const json& row : counted["rows"]) replayed[row["recovery"]] = row["samples"];
  CHECK(replayed == expected);
}

TEST_CASE("a kernel sample has the ip that called in, and only -g and -I add more",
          "[timer][live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments flags = timer + Arguments{"--path", GENERATE("bpf", "mmap")};
  const RunningPattern pattern(patterns, "syscalls");
  const auto sample_with = [&](const Arguments& more) {
    Recording recording(flags + more + Arguments{"-p", pattern.pid_text()});
    pattern.run_for(150);
    recording.stop();
    return trace("ip,recovery,callchain,registers");
  };
  const auto plain = sample_with({});
  const auto tells_kernel = [](const Row& sample) {
    return sample.at("recovery").starts_with("kernel") || sample.at("recovery") == "interrupts-off";
  };
  CHECK(share_of_samples(plain, tells_kernel) > 0.2);
  for (const Row& sample : plain) {
    const bool is_in_kernel = number(sample.at("ip")) >> 63 != 0;
    const std::string& chain = sample.at("callchain");
    REQUIRE(tells_kernel(sample) == is_in_kernel);
    REQUIRE(sample.at("registers").empty());
    REQUIRE(chain == (is_in_kernel ? hex(number(chain) << 1 >> 1) : ""));
  }
  for (const Row& sample : sample_with({"--call-graph", "dwarf", "-I"})) {
    REQUIRE_FALSE(sample.at("recovery").empty());
    REQUIRE_FALSE(sample.at("registers").empty());
    REQUIRE_FALSE(sample.at("callchain").empty());
  }
}

TEST_CASE("code is decoded after exit, exec and dlopen", "[timer][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  write_file("script", "for i in 1 2 3 4 5 6 7 8 9 10; do env " + patterns + " atomic 3 " +
                           patterns_folder + "libpatterns_library.so; done");
  record_pattern(fast_timer + Arguments{"--path", path}, {"sh", "script"});
  const auto samples = user_samples("recovery,op");
  // A sample can arrive before its page of code has been faulted in.
  CHECK(share_with_recovery(samples, "unreadable-code") < 0.03);
  CHECK(share_of_samples(samples,
                         [](const Row& sample) { return sample.at("op") == "load+store"; }) > 0.5);
}

TEST_CASE("a program whose file is gone is decoded while it runs", "[timer]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy_file(patterns, "doomed");
  const RunningPattern pattern("./doomed", "local");
  std::filesystem::remove("doomed");
  Recording recording(fast_timer + Arguments{"-p", pattern.pid_text()});
  pattern.run_for(100);
  recording.stop();
  CHECK(share_in_range(user_samples(), {pattern.out(), "hot"}) > 0.8);
}

TEST_CASE("the mmap path lacks the thread pointer, and says so", "[timer]") {
  NEEDS_ROOT();
  NEEDS_X86();
  const ScratchFolder folder;
  record_pattern(fast_timer + Arguments{"--path", "mmap"}, {patterns + "-gcc-pie", "local", "100"});
  CHECK(share_with_recovery(user_samples(), "unsupported") > 0.8);
}

TEST_CASE("JIT code gets its addresses, and rewritten code loses its recipe",
          "[timer][statistical]") {
  NEEDS_ROOT();
  NEEDS_X86();
  const ScratchFolder folder;
  const std::string ranges = record_pattern(fast_timer, {patterns, "jit", "100"});
  const PatternRange jit(ranges, "code");
  const PatternRange word(ranges, "hot");
  CHECK(share_of_samples(user_samples("ip"),
                         [&](const Row& sample) { return jit.holds(sample.at("ip")); }) > 0.9);
  CHECK(share_of_samples(user_samples("ip,addr,recovery"), [&](const Row& sample) {
          return jit.holds(sample.at("ip")) && word.holds(sample.at("addr")) &&
                 sample.at("recovery") == "inferred";
        }) > 0.5);

  const std::string output = record_pattern(fast_timer, {patterns, "patched", "200"});
  auto samples = user_samples();
  CHECK(share_in_range(samples, {output, "hot"}) > 0.3);
  samples.erase(samples.begin(), samples.begin() + std::ssize(samples) * 2 / 3);
  CHECK(share_in_range(samples, {output, "hot"}) == 0);
  CHECK(share_with_recovery(samples, "unreadable-code") > 0.9);
}

TEST_CASE("an idle CPU gives the timer no samples", "[timer][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  succeed(addrtop_cli + Arguments{"record", "-a", "--duration", "200ms", "--filter", "pid == 0"} +
          timer);
  CHECK(report()["totals"]["kept"] == 0);
}

}  // namespace test
