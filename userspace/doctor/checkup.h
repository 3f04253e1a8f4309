#pragma once

#include <string>
#include <vector>

namespace addrtop {

struct Finding {
  std::string subject;
  bool works = false;
  std::string detail;  // if it does not work, the cause
  std::string fix{};
};

struct Checkup {
  std::vector<Finding> system;
  std::vector<Finding> sources;  // in the order of all_sources()
  std::vector<Finding> traces;   // what processor traces need
  std::string automatic_source;
  std::string automatic_path;
};

// Finds out what works by trying: each source is loaded and attached to the calling thread.
Checkup check_this_host();

}  // namespace addrtop
