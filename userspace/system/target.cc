#include "system/target.h"

#include <fmt/format.h>
#include <pwd.h>

#include <algorithm>
#include <array>

#include "model/error.h"
#include "model/units.h"
#include "system/cgroups.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

u32 uid_of(const std::string& user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  ::getpwnam_r(user.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found != nullptr) return entry.pw_uid;
  const auto number = parse_integer(user);
  if (number && *number < ~u32{0}) return static_cast<u32>(*number);
  throw failure(fmt::format("there is no user '{}'", user),
                "give -u a login name or a numeric uid");
}

// A main thread that has exited stays a zombie while the other threads run.
bool is_dead(const TaskStatus& status, bool whole_process) {
  return (status.state == 'Z' || status.state == 'X') && (!whole_process || status.threads <= 1);
}

}  // namespace

Target::Target(const TargetRequest& request) {
  const std::array given{!request.pids.empty(), !request.tids.empty(), request.user.has_value(),
                         request.cgroup.has_value(), request.all && !request.cgroup};
  if (std::ranges::count(given, true) > 1) {
    throw usage_error("-p, -t, -u, -G and -a each name the whole target",
                      "keep one of them, and narrow it with --filter");
  }
  if (request.empty()) {
    throw usage_error(
        "nothing to sample",
        "add a target: -- COMMAND, -p PID, -t TID, -u USER, -G CGROUP, -C CPUS or -a");
  }
  require_own_procfs();
  if (!request.pids.empty()) {
    take_tasks(Kind::processes, request.pids);
  } else if (!request.tids.empty()) {
    take_tasks(Kind::threads, request.tids);
  } else if (request.user) {
    kind_ = Kind::user;
    uid_ = uid_of(*request.user);
    description_ = "user " + *request.user;
  } else if (request.cgroup) {
    kind_ = Kind::cgroup;
    cgroup_folder_ = find_cgroup_folder(*request.cgroup);
    description_ = "cgroup " + *request.cgroup;
  } else if (!request.all && request.cpus.empty()) {
    kind_ = Kind::command;
    description_ = fmt::format("{}", fmt::join(request.command, " "));
  }
  if (!request.cpus.empty()) take_cpus(request.cpus);
}

void Target::take_tasks(Kind kind, const std::vector<u32>& ids) {
  const bool whole_process = kind == Kind::processes;
  for (const u32 id : ids) {
    const auto status = task_status(id);
    if (!status || is_dead(*status, whole_process)) {
      throw failure(
          Reason::not_found,
          fmt::format("there is no running {} {}", whole_process ? "process" : "thread", id),
          whole_process ? "find the pid with ps or pgrep" : "find the tid with ps -T");
    }
    if (const u32 pid = process_of(id).value_or(id); whole_process && pid != id) {
      throw usage_error(fmt::format("{} is a thread of process {}", id, pid),
                        fmt::format("use -t {} for the thread, or -p {} for the process", id, pid));
    }
    if (start_ticks_.emplace(id, status->start_ticks).second) ids_.push_back(id);
  }
  kind_ = kind;
  description_ = fmt::format("{} {}", whole_process ? "pid" : "tid", fmt::join(ids_, ","));
}

void Target::take_cpus(const std::vector<u32>& cpus) {
  const std::vector<u32> online = online_cpus();
  for (const u32 cpu : cpus) {
    if (!std::ranges::binary_search(online, cpu)) {
      throw usage_error(fmt::format("CPU {} is not online", cpu),
                        "give -C some of " + read_setting("/sys/devices/system/cpu/online"));
    }
  }
  cpus_ = cpus;
  description_ += fmt::format(" on CPU {}", fmt::join(cpus, ","));
}

std::vector<u32> Target::processes() const {
  std::vector<u32> pids;
  switch (kind_) {
    case Kind::command: break;
    case Kind::processes:
      for (const u32 pid : process_trees(ids_)) pids.push_back(pid);
      break;
    case Kind::threads:
      for (const u32 tid : ids_) pids.push_back(process_of(tid).value_or(tid));
      break;
    case Kind::user:
      pids = all_processes();
      std::erase_if(pids, [this](u32 pid) { return real_user_of(pid) != uid_; });
      break;
    case Kind::cgroup: return processes_in_cgroup(cgroup_folder_);
    case Kind::system: return all_processes();
  }
  return pids;
}

bool Target::has_ended() const {
  return !ids_.empty() && std::ranges::all_of(ids_, [this](u32 id) {
    const auto status = task_status(id);
    return !status || status->start_ticks != start_ticks_.at(id) ||
           is_dead(*status, kind_ == Kind::processes);
  });
}

}  // namespace addrtop
