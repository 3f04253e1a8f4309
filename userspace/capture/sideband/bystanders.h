#pragma once

#include <algorithm>
#include <span>
#include <unordered_set>

#include "capture/sideband/followed_processes.h"

namespace addrtop {

// Tells the processes that will not be followed at any point of the next delivery. On a busy host
// most records are theirs, and those need be neither sorted nor parsed.
class Bystanders {
 public:
  // `strangers` have samples and are about to be followed. `events` are all that are not yet passed
  // on, in any order.
  Bystanders(const FollowedProcesses& followed, const std::unordered_set<u32>& strangers,
             std::span<const ProcessEvent> events)
      : followed_(followed), newcomers_(strangers) {
    std::vector<const ProcessEvent*> births;
    for (const ProcessEvent& event : events) {
      if (event.kind == ProcessEvent::Kind::fork && event.pid != event.parent_pid)
        births.push_back(&event);
    }
    std::ranges::stable_sort(births, {}, &ProcessEvent::time);
    for (const ProcessEvent* birth : births) {
      if (look_up(birth->parent_pid) == Role::member) newcomers_.insert(birth->pid);
    }
  }

  // One process's records come in long rows, so the last answer is kept.
  bool contains(u32 pid) {
    if (!last_ || last_->first != pid) last_ = {pid, look_up(pid)};
    return last_->second == Role::bystander;
  }

 private:
  enum class Role { member, bystander };

  [[nodiscard]] Role look_up(u32 pid) const {
    return followed_.contains(pid) || newcomers_.contains(pid) ? Role::member : Role::bystander;
  }

  const FollowedProcesses& followed_;
  std::unordered_set<u32> newcomers_;
  std::optional<std::pair<u32, Role>> last_;
};

}  // namespace addrtop
