#pragma once

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "support/known_faults.h"

namespace test {

inline std::string agent_workload(const std::string& name) {
  return paths::workloads_folder + ("/" + name);
}

// What follows `mark`, up to one of `ends`.
inline std::string text_after(const std::string& text, const std::string& mark, const char* ends) {
  const std::size_t found = text.find(mark);
  REQUIRE(found != std::string::npos);
  const std::size_t start = found + mark.size();
  return text.substr(start, text.find_first_of(ends, start) - start);
}

inline Finished curl(const Arguments& arguments) {
  return run(Arguments{"curl", "-gsS", "--noproxy", "*", "--max-time", "9"} + arguments);
}

inline double peak_mebibytes_of(const Process& process) {
  const std::string status = read_file("/proc/" + process.pid_text() + "/status");
  return std::stod(text_after(status, "VmHWM:", "k")) / 1024;
}

// A workload that does one round of its job at each work().
class Service : public Process {
 public:
  explicit Service(const Arguments& job, const std::function<void()>& before_exec = {},
                   const std::string& path = agent_workload("agent/service"))
      : Process(Arguments{path} + job, before_exec) {
    wait_for("done 0\n");
  }
  void work() {
    send_line();
    wait_for("done " + std::to_string(++rounds_) + "\n");
  }

 private:
  int rounds_ = 0;
};

// An agent that samples `target`, and already serves on a free port of the loopback.
class RunningAgent : public Process {
 public:
  RunningAgent(const Process& target, const Arguments& flags,
               const std::function<void()>& before_exec = {})
      : Process(addrtop_cli +
                    Arguments{"agent", "--listen", "127.0.0.1:0", "-p", target.pid_text()} + flags,
                before_exec) {
    wait_for("/metrics");
    address = text_after(err(), "http://", "/");
  }

  [[nodiscard]] std::string metrics() const { return curl({"-f", address + "/metrics"}).out; }

  // The sum of the series of `name` that have `label`.
  [[nodiscard]] double value(const std::string& name, const std::string& label = "") const {
    double total = 0;
    for (const std::string& line : split(metrics(), '\n')) {
      if (line.substr(0, line.find_first_of("{ ")) == name && line.find(label) != std::string::npos)
        total += std::stod(line.substr(line.rfind(' ')));
    }
    return total;
  }
  void wait_for_value(const std::string& name, const std::string& label, double least) const {
    wait_until([&] { return value(name, label) >= least || ::usleep(40'000) != 0; }, name + label);
  }
  void stop() {
    signal(SIGTERM);
    const Finished finished = finish();
    INFO(finished.err);
    CHECK(finished.status == 0);
  }

  std::string address;
};

inline const Arguments every_fault{"--source", "faults", "--budget", "100%"};
inline const std::string kept_label = R"(source="faults",outcome="kept")";

inline std::vector<std::string> paths_ending_in(const std::string& folder,
                                                const std::string& ending) {
  std::set<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(ending)) found.insert(entry.path());
  }
  return {found.begin(), found.end()};
}

// A recording's samples, counted by process name and object.
inline std::map<std::string, int> named_samples(const std::string& file) {
  const json result = report({"-i", file, "--by", "comm,object"});
  CHECK(result["complete"] == true);
  std::map<std::string, int> counts;
  for (const json& row : result["rows"])
    counts[row["comm"].dump() + row["object"].dump()] += row["samples"].get<int>();
  return counts;
}

}  // namespace test
