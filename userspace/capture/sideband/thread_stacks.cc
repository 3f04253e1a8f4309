#include "capture/sideband/thread_stacks.h"

#include <sys/syscall.h>
#include <unistd.h>

namespace addrtop {
namespace {

// glibc keeps a thread's descriptor at the top of its stack, and the first thing that the thread
// does is to tell the kernel of a list in there. Unlike its registers, this can be asked of a
// running thread without stopping it.
std::optional<u64> descriptor_address(u32 tid) {
  u64 list = 0;
  std::size_t size = 0;
  if (::syscall(SYS_get_robust_list, tid, &list, &size) != 0 || list == 0) return {};
  return list;
}

}  // namespace

void ThreadStacks::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.tid == event.pid) return;
  if (event.kind == Kind::fork || (event.kind == Kind::rename && event.time == 0)) {
    unknown_[event.tid] = {event.pid, event.time};
  } else if (event.kind == Kind::exit) {
    const auto last_address = probes_.take_last_stack_pointer(event.pid, event.tid);
    if (const auto thread = unknown_.extract(event.tid))
      find(event.tid, thread.mapped(), last_address);
  }
}

void ThreadStacks::take(std::vector<ProcessEvent>& events) {
  // A new thread may not have run yet. After a second, its runtime is taken for one without the
  // list.
  constexpr int most_attempts = 20;
  for (auto each = unknown_.begin(); each != unknown_.end();) {
    auto& [tid, thread] = *each;
    auto address = descriptor_address(tid);
    if (!address) address = probes_.take_last_stack_pointer(thread.pid, tid);
    const bool is_settled = find(tid, thread, address) || ++thread.attempts == most_attempts;
    each = is_settled ? unknown_.erase(each) : std::next(each);
  }
  events.insert(events.end(), found_.begin(), found_.end());
  found_.clear();
}

bool ThreadStacks::find(u32 tid, const Thread& thread, std::optional<u64> address) {
  if (!address) return false;
  found_.push_back({.kind = ProcessEvent::Kind::stack,
                    .time = thread.birth,
                    .pid = thread.pid,
                    .tid = tid,
                    .start = *address});
  return true;
}

}  // namespace addrtop
