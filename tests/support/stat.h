#pragma once

#include <csignal>

#include "support/addrtop.h"

namespace test {

inline const Arguments stat_as_json = addrtop_cli + Arguments{"stat", "--format", "json"};

// What `stat -e EVENTS FLAGS` prints.
inline json stat_of(const std::string& events, const Arguments& flags) {
  return json::parse(succeed(stat_as_json + Arguments{"-e", events} + flags).out);
}

// Starts `stat`, and returns once it is counting.
class Counting : public Process {
 public:
  explicit Counting(const Arguments& flags) : Process(stat_as_json + flags) {
    wait_for("addrtop: counting ");
  }

  // Ends it as Ctrl-C would.
  std::vector<json> stop() {
    signal(SIGINT);
    const Finished finished = finish();
    INFO(finished.err);
    REQUIRE(finished.status == 0);
    std::vector<json> frames;
    for (const std::string& line : split(finished.out, '\n')) frames.push_back(json::parse(line));
    return frames;
  }
};

}  // namespace test
