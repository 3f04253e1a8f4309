// SIGKILL in the middle of a run, and targets that stop, exec and exit under it.
#include <csignal>
#include <random>
#include <thread>

#include "support/known_faults.h"
#include "support/leftovers.h"

using namespace test;
using namespace std::chrono_literals;

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::uint64_t round_pages = 20;

// A shell that runs the workload once for each line of its input.
class Rounds : public Process {
 public:
  Rounds()
      : Process({"sh", "-c",
                 "echo ended 0; while read line; do $0 pages $1; echo ended $((n += 1)); done",
                 paths::workload, std::to_string(round_pages)}) {
    wait_for("ended 0\n");
  }
  void work() {
    send_line();
    wait_for("ended " + std::to_string(++count_) + "\n");
  }

 private:
  int count_ = 0;
};

std::uint64_t naps_of(const Process& process) {
  const std::string status = read_file("/proc/" + process.pid_text() + "/status");
  const std::string key = "\nvoluntary_ctxt_switches:";
  return std::stoull(status.substr(status.find(key) + key.size()));
}

}  // namespace

TEST_CASE("SIGKILL at a seeded moment costs at most the last second, and detaches everything",
          "[faults]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [seed, mode] = GENERATE(table<unsigned, Arguments>(
      {{1, {"--io", "uring", "--allocs"}}, {2, {"--io", "epoll", "--by", "page"}}}));
  CAPTURE(seed, mode);
  std::mt19937 random(seed);
  const auto pause = [&random] { std::this_thread::sleep_for(random() % 200 * 1ms); };
  Rounds target;
  Recording recording(Arguments{"--source", "faults", "-p", target.pid_text()} + only_region +
                      mode);

  const std::uint64_t early_rounds = 1 + random() % 4;
  std::uint64_t rounds = 0;
  for (; rounds < early_rounds; ++rounds) {
    pause();
    target.work();
  }
  // An idle run wakes 20 times a second. Counting that too gives a starved one its whole second.
  const auto second_over = Clock::now() + 1s;
  const std::uint64_t naps = naps_of(recording);
  for (; Clock::now() < second_over - 200ms; ++rounds) {
    target.work();
    pause();
  }
  wait_until([&] { return Clock::now() >= second_over && naps_of(recording) >= naps + 20; },
             "a second");
  const auto objects = bpf_objects_of(recording);
  recording.signal(SIGKILL);
  CHECK(recording.finish().status == 128 + SIGKILL);

  const auto count_of = [&objects](const char* kind) {
    return std::ranges::count(objects, kind, &KernelObject::kind);
  };
  CHECK(count_of("prog_id") > 0);
  CHECK(count_of("map_id") > 0);
  CHECK(count_of("link_id") > 0);
  // While the target, which has inherited the events, lives on.
  wait_until_freed(objects);
  target.work();

  const json result = report({"--by", "page"});
  CHECK(result["complete"] == false);
  Counts found;
  for (const json& row : result["rows"])
    found[number(row.at("page"))] += row.at("samples").get<std::uint64_t>();
  CHECK(found.size() == round_pages);
  for (std::uint64_t page = 0; page < round_pages; ++page) {
    const std::uint64_t count = found[known::region + page * known::page_size()];
    CHECK(count >= early_rounds * known::faults_on(page));
    CHECK(count <= rounds * known::faults_on(page));
  }
}

TEST_CASE("a target that is stopped, execs and exits is ordinary", "[faults]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  const bool is_command = GENERATE(true, false);
  CAPTURE(path, is_command);
  const Arguments script{"sh", "-c", "echo pid $$.; kill -STOP $$; exec $0 pages 50",
                         paths::workload};
  std::optional<Process> separate;
  const auto wait_for_stop = [](Process& speaker) {
    speaker.wait_for(".\n");
    std::string pid = std::to_string(std::stoi(speaker.out().substr(4)));
    wait_until(
        [&] { return read_file("/proc/" + pid + "/stat").find(") T ") != std::string::npos; },
        "the stop");
    return pid;
  };
  const Arguments target = is_command ? Arguments{"--"} + script
                                      : Arguments{"-p", wait_for_stop(separate.emplace(script))};
  Recording recording(Arguments{"--source", "faults", "--path", path} + target);
  ::kill(std::stoi(is_command ? wait_for_stop(recording) : target[1]), SIGCONT);

  const Finished finished = recording.finish();
  INFO(finished.err);
  CHECK(finished.status == 0);
  CHECK_THAT(finished.err, !contains("warning"));
  CHECK(report({"--by", "pid"})["complete"] == true);
  check_equal(traced_faults(), expected_faults(50));
}
