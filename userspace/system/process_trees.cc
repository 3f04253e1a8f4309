#include <dirent.h>
#include <unistd.h>

#include <map>
#include <memory>

#include "model/text.h"
#include "model/units.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

struct Kinship {
  u64 inode = 0;  // of its folder in /proc, which tells a reused pid
  u32 parent = 0;
};
using Census = std::map<u32, Kinship>;

Census list_processes() {
  Census census;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir("/proc"), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    if (const auto pid = parse_integer(entry->d_name))
      census[static_cast<u32>(*pid)].inode = entry->d_ino;
  }
  return census;
}

// Most processes of a quiet host are kernel threads, which this one file lists. In a pid namespace
// the number is another process's, whose children these are just as well.
constexpr u32 kthreadd = 2;

std::set<u32> children_of_kthreadd() {
  const std::string list = read_setting("/proc/2/task/2/children");
  std::set<u32> children;
  for (const std::string_view word : split_at(list, " ")) {
    if (const auto pid = parse_integer(word)) children.insert(static_cast<u32>(*pid));
  }
  return children;
}

// Attaching asks several times, and reading each process's parent is most of the cost. So that is
// read again only where the process or its parent is no longer the same.
Census take_census(const Census& earlier) {
  Census census = list_processes();
  const auto is_same = [&](u32 pid) {
    const auto then = earlier.find(pid);
    const auto now = census.find(pid);
    // The kernel gives 1 where it could not make an inode.
    return then != earlier.end() && now != census.end() && now->second.inode > 1 &&
           then->second.inode == now->second.inode;
  };
  const std::set<u32> kernel_threads = earlier.empty() ? children_of_kthreadd() : std::set<u32>();
  for (auto& [pid, kinship] : census) {
    if (kernel_threads.contains(pid)) {
      kinship.parent = kthreadd;
      continue;
    }
    kinship.parent = is_same(pid) && is_same(earlier.at(pid).parent)
                         ? earlier.at(pid).parent
                         : task_status(pid).value_or(TaskStatus{}).parent_pid;
  }
  return census;
}

}  // namespace

std::set<u32> process_trees(const std::vector<u32>& roots) {
  thread_local Census census;
  census = take_census(census);
  std::multimap<u32, u32> children;
  const auto own_pid = static_cast<u32>(::getpid());
  for (const auto& [pid, kinship] : census) {
    if (pid != own_pid) children.emplace(kinship.parent, pid);
  }
  std::set<u32> found;
  for (std::vector<u32> open = roots; !open.empty();) {
    const u32 pid = open.back();
    open.pop_back();
    if (!found.insert(pid).second) continue;
    const auto [first, last] = children.equal_range(pid);
    for (auto child = first; child != last; ++child) open.push_back(child->second);
  }
  return found;
}

}  // namespace addrtop
