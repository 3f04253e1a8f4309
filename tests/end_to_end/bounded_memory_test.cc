// Memory stays bounded, and names stay right, while a target forks, maps and renames without end.
#include "support/agent.h"
#include "support/sanitizers.h"

namespace test {
namespace {

Service churning(const Arguments& job) { return Service(job, {}, agent_workload("agent/churn")); }

// The workload tells by the place of a write which file it went to. Returns the number of writes.
std::size_t check_written_files(const Arguments& input) {
  std::size_t writes = 0;
  for (const Row& row : trace("addr,mapping", input)) {
    const std::uint64_t address = row.at("addr").empty() ? 0 : number(row.at("addr"));
    if (address < known::region || address >= known::region_end) continue;
    CHECK(row.at("mapping") ==
          "/memfd:file-" + std::to_string(address % 4096 * 100) + " (deleted)");
    ++writes;
  }
  return writes;
}

TEST_CASE("forks of a process with many mappings cost little memory and disk", "[agent][bounded]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service = churning({"forks", "60"});
  RunningAgent agent(service, every_fault + Arguments{"--spool", "spool"});
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 60);
  // A copy of the mappings for each child would take 80 MiB in each table.
  if (is_plain_build_for("the bound on memory")) CHECK(peak_mebibytes_of(agent) < 64);
  agent.stop();

  const auto files = paths_ending_in("spool", ".data");
  REQUIRE(files.size() == 1);
  CHECK(check_written_files({"-i", files[0]}) == 60);
  succeed(addrtop_cli + Arguments{"export", "-i", files[0], "--format", "perf", "-o", "perf.data"});
  CHECK(std::stoi(shell("grep -ao memfd:inherited perf.data | wc -l").out) == 20'000);
}

TEST_CASE("under a budget, mappings that no sample needs are dropped, and the others kept",
          "[budget][bounded]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service = churning({"files", "10000"});
  Recording recording(every_fault + Arguments{"-p", service.pid_text()});
  service.work();
  recording.stop();
  CHECK(check_written_files({"-i", "addrtop.data"}) == 100);
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  CHECK(std::stoi(shell("grep -ao memfd:file- perf.data | wc -l").out) < 8000);
}

TEST_CASE("under a budget, mappings that stay a while are told only if they have samples",
          "[budget][bounded]") {
  NEEDS_ROOT();
  // The timer's first addresses are found a checkpoint after their samples.
  const std::string source = GENERATE("faults", "timer");
  CAPTURE(source);
  const ScratchFolder scratch;
  Service service = churning({"keep", "8000"});
  Recording recording(Arguments{"--source", source, "--budget", "50%", "-p", service.pid_text()});
  service.work();
  recording.signal(SIGINT);
  REQUIRE_THAT(recording.finish().err, contains("wrote") && !contains("were lost"));
  const std::size_t named = check_written_files({"-i", "addrtop.data"});
  CHECK((source == "faults" ? named == 80 : named >= 20));
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  CHECK(std::stoi(shell("grep -ao memfd:file- perf.data | wc -l").out) < 4000);
}

TEST_CASE("under a budget, several consumers keep the mappings that their samples need",
          "[budget][bounded]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service = churning({"files", "3000"});
  Recording recording(every_fault + Arguments{"--consumers", "2", "-p", service.pid_text()});
  for (int round = 0; round < 2; ++round) service.work();
  recording.stop();
  CHECK(check_written_files({"-i", "addrtop.data"}) == 60);
}

TEST_CASE("the agent drops unsampled mappings that never have the same address",
          "[agent][bounded]") {
  NEEDS_ROOT();
  constexpr std::size_t files_in_round = 2000;
  std::array<std::size_t, 4> told_in_round{};
  const ScratchFolder scratch;
  Service service = churning({"scatter", std::to_string(files_in_round)});
  const std::string in_region = "addr >= " + std::to_string(known::region) + " && addr < " +
                                std::to_string(known::region_end);
  RunningAgent agent(service, every_fault + Arguments{"--filter", in_region, "--spool", "spool"});
  double writes = 0;
  for (std::size_t round = 0; round < told_in_round.size(); ++round) {
    service.work();
    agent.wait_for_value("addrtop_samples_total", kept_label, writes += files_in_round / 100.0);
  }
  agent.stop();

  const auto files = paths_ending_in("spool", ".data");
  REQUIRE(files.size() == 1);
  CHECK(check_written_files({"-i", files[0]}) == told_in_round.size() * files_in_round / 100);
  succeed(addrtop_cli + Arguments{"export", "-i", files[0], "--format", "perf", "-o", "perf.data"});
  for (const std::string& file :
       split(shell("grep -ao 'memfd:file-[0-9]*' perf.data | cut -d- -f2").out, '\n'))
    ++told_in_round.at(std::stoul(file) / files_in_round);
  // What is newer than a checkpoint is passed on, and on a busy host that can be much of a round.
  CHECK(std::ranges::min(told_in_round) < files_in_round / 2);
}

TEST_CASE("memory levels off under ever new names and addresses",
          "[agent][top][bounded][lengthy]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("it measures memory");
  const ScratchFolder scratch;
  Service service = churning({"spread", "25000"});
  const Arguments command = GENERATE(Arguments{"agent", "--listen", "127.0.0.1:0"},
                                     Arguments{"top", "--batch", "--interval", "100ms"});
  Process sampler(addrtop_cli + command +
                  Arguments{"--source", "faults", "-p", service.pid_text()});
  sampler.wait_for(command[0] == "agent" ? "/metrics" : "---");
  for (int round = 0; round < 2; ++round) service.work();
  const double early = peak_mebibytes_of(sampler);
  for (int round = 0; round < 8; ++round) service.work();
  // To keep all would take 45 MiB more.
  CHECK(peak_mebibytes_of(sampler) < early + 20);
}

}  // namespace
}  // namespace test
