#include "capture/delivery/members.h"

#include <algorithm>
#include <thread>

#include "model/clock.h"
#include "system/procfs.h"
#include "system/scheduling.h"

namespace addrtop {
namespace {

// The kernel tells a member's last time a while after it is gone, unless the ring is full.
constexpr u64 usual_wait_for_news = ns_per_second / 5;
constexpr u64 longest_wait_for_news = 10 * ns_per_second;

}  // namespace

std::optional<u64> Members::time_of(u32 id) const {
  if (!are_threads_) return cpu_time_of_process(id);
  const auto usage = usage_of_thread(id);
  return usage ? std::optional(usage->cpu_ns) : std::nullopt;
}

void Members::count(Account& account, u64 time) {
  if (time > account.counted) total_ += time - std::exchange(account.counted, time);
}

void Members::take_news() {
  news_.drain([this, time = now()](rings::Record record) {
    hear(*reinterpret_cast<const at_member_news*>(record.data()), time);
  });
}

void Members::hear(const at_member_news& news, u64 time) {
  if (news.step == AT_MEMBER_JOINED) {
    if (const auto earlier = exits_.extract(news.id)) endings_.push_back(earlier.mapped().news);
    accounts_[news.id] = {};
    return;
  }
  const auto account = accounts_.find(news.id);
  if (account == accounts_.end()) return;
  const bool is_wanted = are_endings_kept_ && !account->second.is_ending_told;
  if (news.step == AT_MEMBER_EXITING) {
    if (is_wanted) exits_.insert_or_assign(news.id, Exit{news, time});
    return;
  }
  count(account->second, news.cpu_ns);
  if (is_wanted) endings_.push_back(news);
  exits_.erase(news.id);
  accounts_.erase(account);
}

void Members::end_exits_heard_by(u64 time) {
  std::erase_if(exits_, [&](const auto& entry) {
    const auto& [id, exit] = entry;
    if (exit.heard_at > time) return false;
    endings_.push_back(exit.news);
    if (const auto account = accounts_.find(id); account != accounts_.end())
      account->second.is_ending_told = true;
    return true;
  });
}

u64 Members::cpu_time() {
  take_news();
  const u64 time = now();
  for (auto& [id, account] : accounts_) {
    if (account.gone_since != 0) continue;
    if (const auto used = time_of(id)) {
      count(account, *used);
    } else {
      account.gone_since = time;
    }
  }
  std::erase_if(accounts_, [time](const auto& entry) {
    return entry.second.gone_since != 0 && entry.second.gone_since + longest_wait_for_news < time;
  });
  return total_;
}

std::vector<Members::Ending> Members::take_endings(bool waits) {
  const auto is_gone = [](const auto& entry) {
    return !entry.second.is_ending_told && !task_exists(entry.first);
  };
  const u64 deadline = now() + usual_wait_for_news;
  for (take_news(); waits && now() < deadline && std::ranges::any_of(accounts_, is_gone);
       take_news())
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  end_exits_heard_by(waits ? end_of_time : now() - usual_wait_for_news);
  // Nobody may be asking for the CPU time, which finds those whose last news was lost.
  if (sweeps_.is_due(now())) cpu_time();
  are_endings_kept_ = true;
  return std::exchange(endings_, {});
}

std::vector<u32> Members::usable_cpus() {
  take_news();
  UsableCpus usable;
  for (const auto& [id, account] : accounts_) {
    if (usable.are_all()) break;
    if (account.gone_since == 0) are_threads_ ? usable.add_thread(id) : usable.add_process(id);
  }
  return usable.cpus();
}

}  // namespace addrtop
