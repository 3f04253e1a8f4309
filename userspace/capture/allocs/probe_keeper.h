#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "capture/allocs/code_files.h"
#include "capture/allocs/probe_programs.h"

namespace addrtop::allocs {

// Owns the probes of each process. The kernel takes long over each removal, and makes any other
// change wait for it, so during a run a thread of its own does the work.
class ProbeKeeper {
 public:
  explicit ProbeKeeper(const ProbePrograms& programs) : programs_(programs) {}
  ProbeKeeper(const ProbeKeeper&) = delete;
  ProbeKeeper& operator=(const ProbeKeeper&) = delete;
  ~ProbeKeeper();

  // attach() and then measure_hit_cost() come before any other call.

  // Probes the allocators among `files` that are not yet. Returns whether the process has any.
  bool attach(u32 pid, u32 anchor, const std::vector<CodeFile>& files);
  // The cost of one hit in ns, from probes on our own allocator.
  u64 measure_hit_cost();

  void attach_soon(u32 pid, u32 anchor, std::vector<CodeFile> files);
  void detach_soon(u32 pid);
  // Clears the breakpoints that children have inherited, where they have no probes of their own.
  void sweep_soon();
  // Why attach_soon() failed, each reason once.
  std::vector<std::string> failures();

 private:
  using Links = std::vector<rings::UniqueFd>;

  const Allocator* allocator_in(u32 pid, const CodeFile& file);
  void add_job(u32 pid, std::function<void()> work);
  void work_off_jobs();

  const ProbePrograms& programs_;
  std::map<std::pair<u64, u64>, std::optional<Allocator>> allocators_;  // by device and inode
  std::map<u32, std::map<const Allocator*, Links>> links_;              // by pid

  std::mutex mutex_;
  std::condition_variable has_news_;
  std::deque<std::pair<u32, std::function<void()>>> jobs_;
  std::vector<std::string> failures_;
  bool is_closing_ = false;
  std::thread worker_;
};

}  // namespace addrtop::allocs
