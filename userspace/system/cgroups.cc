#include "system/cgroups.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

struct Mounts {
  std::string unified;
  std::string perf_event;  // where a v1 mount has claimed the controller
};

// "id parent device root mount-point options [tags] - type source super-options"
Mounts find_mounts() {
  Mounts mounts;
  const std::string table = read_setting("/proc/self/mountinfo");
  for (const std::string_view line : split_lines(table)) {
    const auto fields = split_at(line, " ");
    if (fields.size() < 10) continue;
    const std::string_view type = fields[fields.size() - 3];
    if (type == "cgroup2" && mounts.unified.empty()) mounts.unified = fields[4];
    if (type == "cgroup" && fields.back().find("perf_event") != std::string_view::npos) {
      mounts.perf_event = fields[4];
    }
  }
  return mounts;
}

// Calls visit(path, inode) for `folder` and each one below it.
template <typename Visit>
void walk(const std::string& folder, const Visit& visit) {
  struct stat status {};
  if (::lstat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return;
  visit(folder, status.st_ino);
  // A folder's links are its parent's, its own, and one from each subfolder.
  if (status.st_nlink == 2) return;
  for (const std::string& name : list_folder(folder))
    walk(fmt::format("{}/{}", folder, name), visit);
}

}  // namespace

std::string find_cgroup_folder(const std::string& name) {
  const Mounts mounts = find_mounts();
  const std::string& root = mounts.perf_event.empty() ? mounts.unified : mounts.perf_event;
  if (root.empty()) {
    throw failure("no cgroup hierarchy with the perf_event controller is mounted",
                  "mount cgroup2, or choose the target with -p");
  }
  std::string folder = name.starts_with(root)
                           ? name
                           : fmt::format("{}/{}", root, name.substr(name.starts_with('/') ? 1 : 0));
  if (name.empty() || !read_text_file(folder + "/cgroup.procs")) {
    throw failure(fmt::format("there is no cgroup '{}' in {}", name, root),
                  "give a folder there, or a path as /proc/PID/cgroup shows it");
  }
  return folder;
}

std::vector<u32> processes_in_cgroup(const std::string& folder) {
  std::vector<u32> pids;
  walk(folder, [&pids](const std::string& path, u64 /*inode*/) {
    const std::string list = read_setting(path + "/cgroup.procs");
    for (const std::string_view line : split_lines(list)) {
      if (const auto pid = parse_integer(line)) pids.push_back(static_cast<u32>(*pid));
    }
  });
  return pids;
}

std::optional<u64> cpu_time_of_cgroup(const std::string& folder) {
  const std::string text = read_setting(folder + "/cpu.stat");
  const auto words = split_at(text, " \n");
  const auto microseconds =
      words.size() > 1 && words[0] == "usage_usec" ? parse_integer(words[1]) : std::nullopt;
  return microseconds ? std::optional(*microseconds * 1000) : std::nullopt;
}

std::unordered_map<u32, std::string> list_cgroups() {
  std::unordered_map<u32, std::string> paths;
  const std::string root = find_mounts().unified;
  walk(root, [&](const std::string& path, u64 inode) {
    paths[static_cast<u32>(inode)] = path == root ? "/" : path.substr(root.size());
  });
  return paths;
}

}  // namespace addrtop
