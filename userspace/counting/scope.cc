#include "counting/scope.h"

#include <unistd.h>

#include <algorithm>
#include <thread>

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop::counting {
namespace {

constexpr int settling_attempts = 3;
constexpr u64 longest_clone = 60'000'000;

bool is_busy(const TaskStatus& status) { return status.state == 'R' || status.state == 'D'; }

// A child inherits early in clone(), and shows in /proc late. A thread that sleeps, or has run its
// own code since, is in no such call.
void wait_for_clones(const std::vector<u32>& tids) {
  std::map<u32, TaskStatus> busy;
  for (const u32 tid : tids) {
    const auto status = task_status(tid);
    if (status && is_busy(*status) && tid != static_cast<u32>(::gettid())) busy[tid] = *status;
  }
  for (const u64 deadline = now() + longest_clone; !busy.empty() && now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::erase_if(busy, [](const auto& entry) {
      const TaskStatus status = task_status(entry.first).value_or(TaskStatus{});
      return !is_busy(status) || status.user_ticks != entry.second.user_ticks ||
             status.minor_faults != entry.second.minor_faults;
    });
  }
}

}  // namespace

std::vector<u32> Scope::list_threads() const {
  if (is(Target::Kind::command)) return {command_pid};
  std::vector<u32> tids = target ? target->ids() : threads;
  if (target && !is(Target::Kind::threads)) {
    tids.clear();
    for (const u32 pid : target->processes()) {
      std::ranges::copy(threads_of(pid), std::back_inserter(tids));
    }
  }
  std::ranges::sort(tids);
  tids.erase(std::unique(tids.begin(), tids.end()), tids.end());
  return tids;
}

bool take_settled_threads(const Scope& scope,
                          const std::function<void(const std::vector<u32>&)>& take) {
  const bool is_fixed =
      !scope.target || scope.is(Target::Kind::command) || scope.is(Target::Kind::threads);
  for (int attempt = 0; attempt < settling_attempts; ++attempt) {
    const std::vector<u32> before = scope.list_threads();
    take(before);
    if (is_fixed) return true;
    wait_for_clones(before);
    if (std::ranges::includes(before, scope.list_threads())) return true;
  }
  return false;
}

}  // namespace addrtop::counting
