#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "capture/delivery/member_endings.h"
#include "model/clock.h"
#include "rings/bpf_ring.h"

namespace addrtop {

// The processes or threads that BPF picks out, and their CPU time. An event that counted it would
// be switched with each task, which is the cost that picking them out avoids.
class Members {
 public:
  // The last news of a member that is gone.
  using Ending = at_member_news;

  // `news` is BPF's ring of at_member_news. `follow_exits` has BPF tell of exits too.
  Members(rings::BpfRing news, bool are_threads, std::function<void()> follow_exits)
      : news_(std::move(news)), are_threads_(are_threads), follow_exits_(std::move(follow_exits)) {}

  // Adds a member that was there before, and whose time counts from now.
  void add(u32 id) { accounts_[id] = {.counted = time_of(id).value_or(0)}; }
  // The CPU time of all members so far, with those that have ended. Call it at least twice a
  // second.
  u64 cpu_time();
  // The CPUs on which a living member may run.
  std::vector<u32> usable_cpus();
  // Whether the caller is the first to want the endings.
  bool reserve_endings();
  // The endings since the last call; before the first none are kept. The kernel tells one a moment
  // after the process is gone, which `waits` allows for. Where it does not, the count at the exit
  // stands in.
  std::vector<Ending> take_endings(bool waits);

 private:
  struct Account {
    u64 counted = 0;
    u64 gone_since = 0;  // 0 while it lives
  };

  [[nodiscard]] std::optional<u64> time_of(u32 id) const;
  void count(Account& account, u64 time);
  void take_news();
  void hear(const at_member_news& news, u64 time);

  rings::BpfRing news_;
  bool are_threads_;
  std::function<void()> follow_exits_;  // empty once the endings are reserved
  std::unordered_map<u32, Account> accounts_;
  u64 total_ = 0;
  Cadence sweeps_{10 * ns_per_second};
  bool keeps_endings_ = false;
  MemberEndings endings_;
};

}  // namespace addrtop
