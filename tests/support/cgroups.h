#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include "support/process.h"

namespace test {

// Two groups, one inside the other.
class Cgroups {
 public:
  Cgroups() {
    for (const std::string& line : split(read_file("/proc/self/mounts"), '\n')) {
      if (const auto fields = split(line, ' '); fields.at(2) == "cgroup2") root_ = fields[1];
    }
    made_ = !root_.empty() && ::mkdir((root_ + name).c_str(), 0755) == 0 &&
            ::mkdir(inner().c_str(), 0755) == 0;
  }
  Cgroups(const Cgroups&) = delete;
  Cgroups& operator=(const Cgroups&) = delete;
  ~Cgroups() {
    ::rmdir(inner().c_str());
    ::rmdir((root_ + name).c_str());
  }

  [[nodiscard]] bool exist() const { return made_; }
  [[nodiscard]] std::string inner() const { return root_ + name + "/inner"; }

  const std::string name = "/addrtop-test-" + std::to_string(::getpid());

 private:
  std::string root_;
  bool made_ = false;
};

}  // namespace test
