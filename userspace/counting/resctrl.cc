#include "counting/resctrl.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop::counting {
namespace {

bool is_plain_file(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

// One for each last-level cache.
std::vector<std::string> files_of(const ResctrlEvent& event, const std::string& folder) {
  std::vector<std::string> files;
  for (const std::string& cache : list_folder(folder + "/mon_data")) {
    std::string file = fmt::format("{}/mon_data/{}/{}", folder, cache, event.name);
    if (is_plain_file(file)) files.push_back(std::move(file));
  }
  return files;
}

// The counts of each include those of its monitoring groups.
std::vector<std::string> control_groups(const std::string& mount) {
  std::vector<std::string> folders{mount};
  for (const std::string& name : list_folder(mount)) {
    std::string folder = fmt::format("{}/{}", mount, name);
    if (is_plain_file(folder + "/tasks")) folders.push_back(std::move(folder));
  }
  return folders;
}

// Those of the sorted `tids` that are in the group.
std::vector<u32> members_among(const std::vector<u32>& tids, const std::string& folder) {
  std::vector<u32> members;
  const std::string list = read_setting(folder + "/tasks");
  for (const std::string_view line : split_lines(list)) {
    const auto tid = static_cast<u32>(parse_integer(line).value_or(0));
    if (std::ranges::binary_search(tids, tid)) members.push_back(tid);
  }
  return members;
}

// A thread has one monitoring group, and would not return to it.
void refuse_to_take_from_others(const std::vector<u32>& tids, const std::string& own_folder) {
  const std::string parent = own_folder.substr(0, own_folder.rfind('/') + 1);
  for (const std::string& name : list_folder(parent)) {
    const std::string folder = parent + name;
    const std::vector<u32> taken = members_among(tids, folder);
    if (folder == own_folder || taken.empty()) continue;
    throw failure(Reason::conflict,
                  fmt::format("thread {} is in the monitoring group {}", taken[0], folder),
                  "read that group with --resctrl " + folder);
  }
}

Error cannot_change(const std::string& path, int error) {
  const std::string cause = fmt::format("cannot write {}: {}", path, errno_text(error));
  if (error == ENOSPC || error == EBUSY) {
    return failure(Reason::conflict, cause,
                   "the CPU has no monitoring id free; remove unused groups");
  }
  return failure(Reason::permission, cause, "run it with sudo, or read a group with --resctrl");
}

void add_threads(const std::vector<u32>& tids, const std::string& folder) {
  const std::string path = folder + "/tasks";
  const rings::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644));
  if (!file) throw cannot_change(path, errno);
  // Linux 6.1 takes one for each write.
  for (const u32 tid : tids) {
    const std::string line = fmt::format("{}\n", tid);
    if (::write(file.get(), line.data(), line.size()) < 0 && errno != ESRCH) {
      throw cannot_change(path, errno);
    }
  }
}

}  // namespace

const ResctrlEvent* find_resctrl_event(std::string_view name) {
  const auto* event = std::ranges::find(resctrl_events, lower_case(name), &ResctrlEvent::name);
  return event != resctrl_events.end() ? event : nullptr;
}

void require_resctrl_event(const ResctrlEvent& event, const std::string& folder) {
  if (!files_of(event, folder).empty()) return;
  if (list_folder(folder + "/mon_data").empty()) {
    throw failure(Reason::unavailable, fmt::format("{} has no resctrl monitoring data", folder),
                  fmt::format("if the CPU has RDT or PQoS: mount -t resctrl resctrl {}, and "
                              "name only groups in it",
                              resctrl_mount));
  }
  throw failure(Reason::unavailable,
                fmt::format("missing hardware: this CPU does not monitor {}", event.name),
                "'addrtop list resctrl' shows what it does");
}

// Delegating lets the destructor remove the groups made so far, if a later one fails.
ResctrlMonitor::ResctrlMonitor(const Scope& scope, const std::string& mount)
    : ResctrlMonitor(mount) {
  if (scope.target && !scope.target->cpus().empty()) {
    throw failure(Reason::unavailable, "resctrl is not read for chosen CPUs",
                  "drop -C, or put the CPUs in a group and name it with --resctrl");
  }
  if (scope.is(Target::Kind::system)) {
    folders_ = control_groups(mount);
    return;
  }
  folders_.clear();
  owns_folders_ = true;
  may_miss_threads_ = !take_settled_threads(
      scope, [&](const std::vector<u32>& tids) { move_threads(tids, mount); });
  if (folders_.empty()) {
    throw failure(Reason::not_found, "resctrl lists none of the target's threads",
                  "check that it is running");
  }
}

void ResctrlMonitor::move_threads(const std::vector<u32>& tids, const std::string& mount) {
  for (const std::string& control : control_groups(mount)) {
    const std::vector<u32> members = members_among(tids, control);
    if (members.empty()) continue;
    const std::string folder = fmt::format("{}/mon_groups/addrtop-{}", control, ::getpid());
    refuse_to_take_from_others(tids, folder);
    if (std::ranges::count(folders_, folder) == 0) {
      if (::mkdir(folder.c_str(), 0755) != 0) throw cannot_change(folder, errno);
      folders_.push_back(folder);
    }
    add_threads(members, folder);
  }
}

std::optional<u64> ResctrlMonitor::take(const ResctrlEvent& event) {
  u64 sum = 0;
  bool is_known = true;
  for (const std::string& folder : folders_) {
    const std::vector<std::string> files = files_of(event, folder);
    if (files.empty()) is_known = false;
    for (const std::string& file : files) {
      // In place of a number there may be "Unavailable" or "Error".
      const std::optional<u64> value = parse_integer(read_setting(file));
      const std::optional<u64> before = event.is_level ? 0 : std::exchange(previous_[file], value);
      is_known = is_known && value && before && *value >= *before;
      if (is_known) sum += *value - *before;
    }
  }
  return is_known ? std::optional(sum) : std::nullopt;
}

std::vector<std::string> ResctrlMonitor::remove_own_groups() {
  if (!std::exchange(owns_folders_, false)) return {};
  std::erase_if(folders_, [](const std::string& folder) { return ::rmdir(folder.c_str()) == 0; });
  return std::exchange(folders_, {});
}

}  // namespace addrtop::counting
