#include "capture/delivery/members.h"

#include <algorithm>
#include <thread>

#include "model/clock.h"
#include "system/procfs.h"
#include "system/scheduling.h"

namespace addrtop {
namespace {

// The kernel tells a member's last time a while after it is gone, unless the ring is full.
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
  news_.drain([this](rings::Record record) {
    const auto& news = *reinterpret_cast<const at_member_news*>(record.data());
    if (news.has_left == 0) {
      accounts_[news.id] = {};
    } else if (auto left = accounts_.extract(news.id)) {
      count(left.mapped(), news.cpu_ns);
      if (endings_) endings_->push_back(news);
    }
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
  const auto is_gone = [](const auto& entry) { return !task_exists(entry.first); };
  const u64 deadline = now() + ns_per_second / 5;
  for (take_news(); waits && now() < deadline && std::ranges::any_of(accounts_, is_gone);
       take_news())
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  // Nobody may be asking for the CPU time, which finds those whose last news was lost.
  if (sweeps_.is_due(now())) cpu_time();
  return std::exchange(endings_, std::vector<Ending>()).value_or(std::vector<Ending>());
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
