#pragma once

#include "support/addrtop.h"

namespace test {

// The workload budget/server, which does one batch of its job at each work().
class Server : public Process {
 public:
  // What a batch used, by the workload's own account.
  struct Batch {
    double cpu_ns;
    double faults;
  };

  explicit Server(const Arguments& job, const Arguments& launcher = {})
      : Process(launcher + Arguments{paths::workloads_folder + std::string("/budget/server")} +
                job) {
    wait_for("ready");
  }

  Batch work() {
    const std::size_t start = out().size();
    send_line();
    wait_until([&] { return out().find('\n', start) != std::string::npos; }, "the end of a batch");
    const std::vector<std::string> words = split(out().substr(start), ' ');
    return {std::stod(words.at(1)), std::stod(words.at(2))};
  }
};

}  // namespace test
