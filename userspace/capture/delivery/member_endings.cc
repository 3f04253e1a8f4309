#include "capture/delivery/member_endings.h"

#include "model/clock.h"

namespace addrtop {

void MemberEndings::add_exit(const at_member_news& news, u64 time) {
  exits_.try_emplace({news.id, news.birth}, Exit{news, time});
}

void MemberEndings::add_last(const at_member_news& news) {
  const auto exit = exits_.extract({news.id, news.birth});
  if (!exit || !exit.mapped().is_taken) endings_.push_back(news);
}

void MemberEndings::release_id(u32 id) {
  for (auto each = exits_.lower_bound({id, 0}); each != exits_.end() && each->first.first == id;
       ++each)
    each->second.is_id_released = true;
}

bool MemberEndings::is_of_earlier_life(const at_member_news& news) const {
  const auto exit = exits_.find({news.id, news.birth});
  return exit != exits_.end() && exit->second.is_id_released;
}

bool MemberEndings::has_ended(u32 id) const {
  auto after = exits_.lower_bound({id + 1, 0});
  if (after == exits_.begin()) return false;
  const Exit& latest = (--after)->second;
  return latest.news.id == id && latest.is_taken && !latest.is_id_released;
}

std::vector<at_member_news> MemberEndings::take(u64 time) {
  // The last news of one that is gone comes well within this, or never.
  constexpr u64 longest_memory = 30 * ns_per_second;
  for (auto each = exits_.begin(); each != exits_.end();) {
    Exit& exit = each->second;
    if (exit.heard_at <= time && !std::exchange(exit.is_taken, true)) endings_.push_back(exit.news);
    const bool is_stale = exit.is_id_released && exit.heard_at + longest_memory < time;
    each = is_stale ? exits_.erase(each) : std::next(each);
  }
  return std::exchange(endings_, {});
}

}  // namespace addrtop
