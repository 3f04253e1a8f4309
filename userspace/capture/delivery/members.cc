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
    endings_.release_id(news.id);
    accounts_[news.id] = {};
  } else if (news.step == AT_MEMBER_EXITING) {
    if (keeps_endings_ && accounts_.contains(news.id)) endings_.add_exit(news, time);
  } else if (endings_.is_of_earlier_life(news)) {
    endings_.add_last(news);
  } else if (auto left = accounts_.extract(news.id)) {
    count(left.mapped(), news.cpu_ns);
    if (keeps_endings_) endings_.add_last(news);
  }
}

bool Members::reserve_endings() {
  if (!follow_exits_) return false;
  std::exchange(follow_exits_, nullptr)();
  return true;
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
  std::erase_if(accounts_, [this, time](const auto& entry) {
    const Account& account = entry.second;
    if (account.gone_since == 0 || account.gone_since + longest_wait_for_news >= time) return false;
    endings_.release_id(entry.first);
    return true;
  });
  return total_;
}

std::vector<Members::Ending> Members::take_endings(bool waits) {
  const auto is_gone = [this](const auto& entry) {
    return !endings_.has_ended(entry.first) && !task_exists(entry.first);
  };
  const u64 deadline = now() + usual_wait_for_news;
  for (take_news(); waits && now() < deadline && std::ranges::any_of(accounts_, is_gone);
       take_news())
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  // Nobody may be asking for the CPU time, which finds those whose last news was lost.
  if (sweeps_.is_due(now())) cpu_time();
  keeps_endings_ = true;
  return endings_.take(waits ? now() : now() - usual_wait_for_news);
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
