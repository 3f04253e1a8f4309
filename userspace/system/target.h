#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// The flags that choose who is sampled.
struct TargetRequest {
  std::vector<std::string> command;
  std::vector<u32> pids;
  std::vector<u32> tids;
  std::optional<std::string> user;
  std::optional<std::string> cgroup;
  std::vector<u32> cpus;
  bool all = false;

  [[nodiscard]] bool empty() const {
    return command.empty() && pids.empty() && tids.empty() && !user && !cgroup && cpus.empty() &&
           !all;
  }
};

// A request that was checked against this host. As in perf, a command beside another target only
// times the run.
class Target {
 public:
  enum class Kind { command, processes, threads, user, cgroup, system };

  explicit Target(const TargetRequest& request);

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] const std::string& description() const { return description_; }
  // The pids or tids that were named.
  [[nodiscard]] const std::vector<u32>& ids() const { return ids_; }
  [[nodiscard]] u32 uid() const { return uid_; }
  [[nodiscard]] const std::string& cgroup_folder() const { return cgroup_folder_; }
  // The CPUs to sample on; empty for all.
  [[nodiscard]] const std::vector<u32>& cpus() const { return cpus_; }

  // The processes in the target at this moment; none for a command.
  [[nodiscard]] std::vector<u32> processes() const;
  // Whether all the named processes or threads have exited.
  [[nodiscard]] bool has_ended() const;

 private:
  void take_tasks(Kind kind, const std::vector<u32>& ids);
  void take_cpus(const std::vector<u32>& cpus);

  Kind kind_ = Kind::system;
  std::string description_ = "the whole system";
  std::vector<u32> ids_;
  std::map<u32, u64> start_ticks_;  // tells a reused id
  u32 uid_ = 0;
  std::string cgroup_folder_;
  std::vector<u32> cpus_;
};

}  // namespace addrtop
