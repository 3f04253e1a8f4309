#include "capture/allocs/probed_processes.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop::allocs {
namespace {

// Each has its own probes, which slow the others' and take time to remove.
constexpr std::size_t most_processes = 16;
// Most children of a script are gone by then.
constexpr u64 age_for_probes = 50'000'000;
// Long enough for a short burst of allocations not to end the probing.
constexpr u64 cpu_time_per_verdict = ns_per_second / 2;

// 0 for a process that is gone.
u64 cpu_time_of(u32 pid) {
  clockid_t clock = 0;
  return ::clock_getcpuclockid(static_cast<pid_t>(pid), &clock) == 0 ? now(clock) : 0;
}

}  // namespace

std::optional<u32> ProbedProcesses::admit(u32 pid) {
  for (const u32 tid : threads_of(pid)) {
    const char state = task_status(tid).value_or(TaskStatus{}).state;
    if (state == 'Z' || state == 'X') continue;
    if (probed_.size() == most_processes) {
      ++left_out_;
      break;
    }
    // The main thread is the likeliest to stay.
    const bool has_main_thread = task_status(pid).value_or(TaskStatus{}).state != 'Z';
    return (probed_[pid] = {has_main_thread ? pid : tid, cpu_time_of(pid)}).anchor;
  }
  return {};
}

bool ProbedProcesses::add(u32 pid, const std::vector<CodeFile>& files) {
  const auto anchor = admit(pid);
  return anchor && keeper_.attach(pid, *anchor, files);
}

void ProbedProcesses::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::fork && event.pid != event.parent_pid) newcomers_[event.pid] = event.time;
  const auto process = probed_.find(event.pid);
  if (process == probed_.end()) return;
  const u32 anchor = process->second.anchor;
  if (!is_detached_ && event.kind == Kind::mapping && event.time != 0 &&
      (event.protection & PROT_EXEC) != 0 && event.inode != 0)
    keeper_.attach_soon(event.pid, anchor,
                        {{event.name, event.inode, event.start, event.start + event.length}});
  if (event.kind == Kind::exit && event.tid == anchor) {
    probed_.erase(process);
    keeper_.detach_soon(event.pid);
    newcomers_[event.pid] = event.time;
  }
}

void ProbedProcesses::add_newcomers(u64 time) {
  const u64 left_out_before = left_out_;
  std::erase_if(newcomers_, [&](const auto& newcomer) {
    const auto [pid, since] = newcomer;
    if (since + age_for_probes > time) return false;
    const auto anchor = is_detached_ || contains(pid) ? std::nullopt : admit(pid);
    if (!anchor) return true;
    std::vector<CodeFile> files;
    processes_.mappings(pid).for_each([&](const Mapping& mapping) {
      if ((mapping.protection & PROT_EXEC) != 0 && mapping.inode != 0)
        files.push_back({std::string(processes_.names().text(mapping.name)), mapping.inode,
                         mapping.start, mapping.end});
    });
    keeper_.attach_soon(pid, *anchor, std::move(files));
    return true;
  });
  if (left_out_ != left_out_before) keeper_.sweep_soon();
}

void ProbedProcesses::detach_all() {
  if (std::exchange(is_detached_, true)) return;
  for (const auto& [pid, process] : probed_) keeper_.detach_soon(pid);
}

std::optional<ProbedProcesses::Cost> ProbedProcesses::take_cost() {
  if (is_detached_) return {};
  for (auto& [pid, process] : probed_) {
    const u64 time = std::max(cpu_time_of(pid), process.cpu_time);
    cpu_time_used_ += time - std::exchange(process.cpu_time, time);
  }
  if (cpu_time_used_ < cpu_time_per_verdict) return {};
  const u64 hits = programs_.hits();
  const u64 cost = (hits - std::exchange(hits_before_, hits)) * hit_cost_;
  const u64 in_all = std::exchange(cpu_time_used_, 0);
  return Cost{std::min(cost, in_all), in_all};
}

std::vector<std::string> ProbedProcesses::warnings() {
  std::vector<std::string> warnings;
  for (const std::string& reason : keeper_.failures())
    warnings.push_back("--allocs misses some processes or libraries: " + reason);
  if (left_out_ != 0) {
    warnings.push_back(
        fmt::format("--allocs follows {} processes at a time, and left out {}; choose with -p",
                    most_processes, left_out_));
  }
  return warnings;
}

}  // namespace addrtop::allocs
