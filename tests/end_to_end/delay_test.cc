// record --delay, on a program that tells when it touched each page.
#include "support/report_rows.h"

using namespace test;

namespace {

// A child of the program faults on one page of `pages` after another, and spins for 2 ms of CPU
// time after each, until its input ends. It then prints when each fault began and ended.
void build_page_clock() {
  write_file("clock.c", R"(
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
volatile char pages[10000][1 << 16];
long times[10000][2];
long now(int clock) { struct timespec t; clock_gettime(clock, &t); return t.tv_sec * 1000000000 + t.tv_nsec; }
int main(void) {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  if (fork()) return wait(0) < 0;
  int count = 0;
  for (struct pollfd in = {0, POLLIN}; count < 10000 && !poll(&in, 1, 0); count++) {
    times[count][0] = now(CLOCK_MONOTONIC);
    pages[count][1 << 15] = 1;
    times[count][1] = now(CLOCK_MONOTONIC);
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + 2000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
      for (volatile int spin = 0; spin < 10000; spin++) {}
  }
  puts("addr,begin,end");
  for (int i = 0; i < count; i++) printf("%p,%ld,%ld\n", &pages[i][1 << 15], times[i][0], times[i][1]);
})");
  succeed({"gcc", "-O1", "clock.c", "-o", "clock"});
}

std::uint64_t monotonic_ns() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<std::uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
}

// Returns what the program printed.
std::vector<Row> record_page_clock(const Arguments& flags) {
  Recording recording(flags + Arguments{"--", "./clock"});
  recording.wait_for("sampling has ended");
  const Finished finished = recording.finish();
  REQUIRE(finished.status == 0);
  CHECK_THAT(finished.err, !contains("warning"));
  return parse_table(finished.out, ',');
}

// For each page in order, 'x' if its fault was sampled and '.' if not.
std::string sampled_pattern(const std::vector<Row>& pages) {
  const std::vector<Row> samples = trace("addr");
  std::string pattern;
  for (const Row& page : pages)
    pattern += std::ranges::count(samples, Row{{"addr", page.at("addr")}}) != 0 ? 'x' : '.';
  return pattern;
}

}  // namespace

TEST_CASE("--delay samples nothing before its time, and all for --duration after it", "[delay]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  build_page_clock();
  const std::uint64_t started = monotonic_ns();
  const std::vector<Row> pages = record_page_clock(
      {"--source", "faults", "--path", path, "--delay", "400", "--duration", "400ms"});
  CHECK(monotonic_ns() - started >= 800'000'000);
  const std::string pattern = sampled_pattern(pages);
  REQUIRE_THAT(pattern, Catch::Matchers::Matches(R"(\.+x+\.*)"));
  CHECK(number(pages[pattern.find('x')].at("end")) >= started + 400'000'000);
  // The mappings and the fork came before the first sample, and the loader's faults are not there.
  const json whole = report({"--by", "object,function", "--top", "0"});
  CHECK(pick(whole["rows"], {"object", "function"}).at(0) == json{"pages", "main"});
  CHECK_THAT(whole["rows"].dump(), !contains("_dl_"));
  CHECK(whole["totals"]["lost"] == 0);
}

TEST_CASE("--delay with ranges samples in each, and ends after the last", "[delay][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_page_clock();
  const auto pages = record_page_clock({"--source", "faults", "-D", "0-300,600ms-0.9s"});
  CHECK_THAT(sampled_pattern(pages), Catch::Matchers::Matches(R"(x+\.+x+\.*)"));
}

TEST_CASE("the CPU time before --delay does not count as unseen", "[delay][statistical]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  build_page_clock();
  record_page_clock({"--source", "timer", "--path", path, "--delay", "1s-1.3s"});
  const json whole = report();
  CHECK(whole["totals"]["kept"] > 0);
  CHECK(whole.at("unseen_cpu_ns").get<double>() < whole.at("target_cpu_ns").get<double>() / 3);
}

TEST_CASE("--delay says what is wrong", "[delay]") {
  const ScratchFolder folder;
  for (const auto& [flags, cause] : std::vector<std::pair<Arguments, std::string>>{
           {{"--delay", "soon", "--", "true"}, "a delay"},
           {{"--delay=-1", "--", "true"}, "a delay"},
           {{"--delay", "30-40,10-20", "--", "true"}, "rising order"},
           {{"--delay", "1s", "--budget", "1%", "--", "true"}, "--budget"},
           {{"--delay", "1s", "--replay", "perf.data"}, "live run"}}) {
    const Finished refused = run(addrtop_cli + Arguments{"record"} + flags);
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, contains(cause) && contains("fix: "));
  }
  NEEDS_ROOT();
  CHECK_THAT(succeed(addrtop_cli + Arguments{"record", "--delay", "100s", "--", "true"}).err,
             contains("ended before --delay"));
  CHECK(report()["totals"]["seen"] == 0);
}
