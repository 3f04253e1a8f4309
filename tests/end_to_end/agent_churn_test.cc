// Sampling while thousands of short-lived processes come and go.
#include <sys/stat.h>

#include "support/agent.h"
#include "support/server.h"

namespace test {
namespace {

TEST_CASE("under a budget, the one sampled process among many fleeting ones has its names",
          "[budget]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"spawn", "300"});
  Recording recording(every_fault +
                      Arguments{"--filter", "comm == \"job-177\"", "-p", service.pid_text()});
  service.work();
  recording.stop();
  std::set<std::string> mappings;
  for (const Row& row : trace("comm,mapping")) {
    CHECK(row.at("comm") == "job-177");
    mappings.insert(row.at("mapping"));
  }
  CHECK(mappings.contains("/memfd:job-177 (deleted)"));
  CHECK_FALSE(mappings.contains(""));

  // Some stay: the last, and any that a busy host kept alive for long.
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  const std::string told = shell("grep -ao 'memfd:job-[0-9]*' perf.data | sort -u").out;
  CHECK_THAT(told, contains("job-177"));
  CHECK(split(told, '\n').size() < 200);
}

TEST_CASE("under a budget, only the sampled ones of many fleeting threads are followed",
          "[budget]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Server server({"threads", "4000", "60"});
  Recording recording(
      {"--source", "timer", "-F", "499", "--budget", "100%", "-p", server.pid_text()});
  server.work();
  recording.stop();
  std::set<std::string> sampled;
  for (const Row& row : trace("tid,comm")) {
    CHECK(row.at("comm") == "server");
    sampled.insert(row.at("tid"));
  }
  CHECK(sampled.size() > 20);

  // Those of the first and the last moments stay too.
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  const std::string births =
      shell("perf script --show-task-events -F tid -i perf.data | grep PERF_RECORD_FORK").out;
  CHECK(split(births, '\n').size() + 1 >= sampled.size());
  CHECK(split(births, '\n').size() < sampled.size() + 1500);
}

TEST_CASE("each source of the agent has the names of short-lived processes", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"spawn", "200"});
  RunningAgent agent(
      service, {"--source", "timer,faults", "-F", "9973", "--budget", "100%", "--spool", "spool"});
  service.work();
  agent.stop();
  for (const std::string ending : {"-timer.data", "-faults.data"}) {
    std::set<std::string> names;
    for (const Row& row : trace("comm", {"-i", paths_ending_in("spool", ending).at(0)}))
      names.insert(row.at("comm"));
    CHECK(names.size() > 20);
    CHECK_FALSE(names.contains(""));
  }
  std::size_t estimates = 0;
  for (const std::string& line : split(agent.err(), '\n'))
    estimates += line.find("the estimated cost") != std::string::npos ? 1U : 0U;
  CHECK(estimates == 1);
}

std::uint64_t bytes_spooled() {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("spool")) {
    struct stat status {};
    if (::lstat(entry.path().c_str(), &status) == 0)
      bytes += static_cast<std::uint64_t>(status.st_size);
  }
  return bytes;
}

struct Footprint {
  double mebibytes;
  double descriptors;
  std::size_t series;
  std::uint64_t disk;
};

// The agent's footprint after each of `rounds`.
std::vector<Footprint> soak(int rounds, const std::string& processes, const Arguments& flags) {
  const ScratchFolder scratch;
  Service service({"spawn", processes});
  RunningAgent agent(service, flags + Arguments{"--spool", "spool", "--spool-size", "1M",
                                                "--max-series", "20", "--series-ttl", "1s"});
  std::vector<Footprint> footprints;
  for (int round = 0; round < rounds; ++round) {
    service.work();
    const std::string status = read_file("/proc/" + agent.pid_text() + "/status");
    const Footprint now{std::stod(text_after(status, "VmHWM:", "k")) / 1024,
                        agent.value("process_open_fds"), split(agent.metrics(), '\n').size(),
                        bytes_spooled()};
    footprints.push_back(now);
    if (rounds > 5) {
      WARN(now.mebibytes << " MiB at most, " << now.descriptors << " descriptors, " << now.series
                         << " lines of metrics, " << now.disk << " bytes on disk");
    }
    CHECK(now.series < 1100);
    CHECK(now.disk <= 1 << 20);
    // The workload's few binaries may be opened after the first round. A leak would add hundreds.
    CHECK(now.descriptors <= footprints[0].descriptors + 40);
  }
  wait_until([&] { return agent.value("addrtop_object_samples_total", "object=\"other\"") > 0; },
             "the series past the limit to be summed");
  wait_until(
      [&] { return ::usleep(100'000) != 0 || agent.metrics().find("job-") == std::string::npos; },
      "the series to expire");
  agent.stop();
  return footprints;
}

TEST_CASE("short-lived processes leave no series, descriptors or disk behind", "[agent]") {
  NEEDS_ROOT();
  soak(2, "400", {"--source", "timer,faults", "--budget", "100%"});
}

TEST_CASE("50,000 short-lived processes leave memory flat", "[.soak]") {
  NEEDS_ROOT();
  const auto footprints = soak(10, "5000", {"--source", "timer,faults"});
  CHECK(footprints.back().mebibytes < 50);
  CHECK(footprints.back().mebibytes < footprints[4].mebibytes * 1.1);
}

}  // namespace
}  // namespace test
