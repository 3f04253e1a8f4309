#include "capture/sideband/followed_processes.h"

#include <utility>

#include "system/procfs.h"

namespace addrtop {

std::optional<u32> FollowedProcesses::parent_of(u32 pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? std::nullopt : found->second.parent;
}

std::vector<u32> FollowedProcesses::threads() const {
  std::vector<u32> tids;
  tids.reserve(threads_.size());
  for (const auto& [tid, thread] : threads_) tids.push_back(tid);
  return tids;
}

void FollowedProcesses::note_thread(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::exit) {
    threads_.erase(event.tid);
  } else if (event.kind != ProcessEvent::Kind::mapping &&
             event.kind != ProcessEvent::Kind::unmapped) {
    threads_[event.tid] = {event.pid, false};
  }
}

void FollowedProcesses::sweep(u64 time, std::vector<ProcessEvent>& events) {
  // Only at the second sweep, since the last samples and events of a task arrive after its end.
  const auto is_long_gone = [](u32 id, bool& was_gone) {
    const bool is_gone = !task_exists(id);
    return std::exchange(was_gone, is_gone) && is_gone;
  };
  for (auto each = processes_.begin(); each != processes_.end();) {
    // One with a living main thread needs no asking.
    const bool is_over =
        !threads_.contains(each->first) && is_long_gone(each->first, each->second.was_gone);
    each = is_over ? processes_.erase(each) : std::next(each);
  }
  for (auto each = threads_.begin(); each != threads_.end();) {
    auto& [tid, thread] = *each;
    if (!is_long_gone(tid, thread.was_gone)) {
      ++each;
      continue;
    }
    events.push_back(
        {.kind = ProcessEvent::Kind::exit, .time = time, .pid = thread.pid, .tid = tid});
    each = threads_.erase(each);
  }
}

bool FollowedProcesses::accept(ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::fork && event.pid != event.parent_pid) {
    // Either way this settles a pid that is being reused.
    processes_.erase(event.pid);
    if (!contains(event.parent_pid)) return false;
    processes_[event.pid].parent = event.parent_pid;
    return true;
  }
  const auto found = processes_.find(event.pid);
  if (found == processes_.end()) return false;
  Process& process = found->second;
  if (event.kind == Kind::exec) process = {event.name, {}, process.parent};
  if (event.kind == Kind::mapping) process.loading.reset();
  // Right after the exec of a set-id program, the kernel removes the task's events as at its exit.
  constexpr std::size_t most_named = 8;
  if (event.kind == Kind::exit && event.tid == event.pid && process.loading &&
      set_id_programs_.size() < most_named) {
    set_id_programs_.insert(*process.loading);
  }
  if (event.kind == Kind::mapping && event.name == "[heap]" && !process.heap_start)
    process.heap_start = event.start;
  // The kernel announces the heap's first piece before it knows it for the heap.
  if (event.kind == Kind::mapping && event.name == "//anon") {
    if (!process.heap_start)
      process.heap_start = task_status(event.pid).value_or(TaskStatus{}).heap_start;
    if (event.start == *process.heap_start) event.name = "[heap]";
  }
  return true;
}

}  // namespace addrtop
