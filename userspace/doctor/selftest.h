#pragma once

#include "doctor/checkup.h"
#include "events/event_spec.h"

namespace addrtop {

// The test of one source on one path.
struct Trial {
  Finding verdict;                  // it works if the samples were the right ones
  std::vector<EventSpec> events{};  // as they were planned; empty if they did not open
  // The first samples of the test's own code, as a recording. It has no names, no sample of the
  // kernel or of another task, and not the host's name.
  std::string recording{};
};

// Samples this very thread while it does something known, with each of `sources` on each path that
// this user can take.
std::vector<Trial> run_selftests(const std::vector<Finding>& sources);

}  // namespace addrtop
