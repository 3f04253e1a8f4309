#include "capture/followed_processes.h"

#include "capture/procfs.h"

namespace addrtop {

bool FollowedProcesses::accept(ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::fork && event.pid != event.parent_pid) {
    // Either way this settles a pid that is being reused.
    processes_.erase(event.pid);
    return contains(event.parent_pid) && add(event.pid);
  }
  const auto found = processes_.find(event.pid);
  if (found == processes_.end()) return false;
  Process& process = found->second;
  if (event.kind == Kind::exec) process = {event.name, {}};
  if (event.kind == Kind::mapping) process.loading.reset();
  // Right after the exec of a set-id program, the kernel removes the task's events as at its exit.
  constexpr std::size_t most_named = 8;
  if (event.kind == Kind::exit && event.tid == event.pid && process.loading &&
      set_id_programs_.size() < most_named) {
    set_id_programs_.insert(*process.loading);
  }
  // The kernel announces the heap's first piece before it knows it for the heap.
  if (event.kind == Kind::mapping && event.name == "//anon") {
    if (!process.heap_start)
      process.heap_start = task_status(event.pid).value_or(TaskStatus{}).heap_start;
    if (event.start == *process.heap_start) event.name = "[heap]";
  }
  return true;
}

}  // namespace addrtop
