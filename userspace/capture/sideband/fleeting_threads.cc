#include "capture/sideband/fleeting_threads.h"

#include <algorithm>
#include <bit>

#include "capture/sideband/fleeting_processes.h"

namespace addrtop {

u64 FleetingThreads::thin(std::vector<ProcessEvent>& events, MappingBacklog& mappings, u64 heard,
                          u64 settled) {
  index_lives();
  pair_ends(events, heard);
  decide_fates(events, settled);
  if (lives_.empty()) return end_of_time;

  std::erase_if(mappings.entries(), [this](MappingBacklog::Entry& entry) {
    const auto tid = entry.renamed_thread();
    const Life* life = tid ? life_at(*tid, entry.time) : nullptr;
    const bool is_its_own = life != nullptr && life->pid == entry.pid && entry.time <= life->death;
    entry.awaits_thread = is_its_own && life->fate == Fate::open;
    return is_its_own && life->fate == Fate::dropped;
  });
  u64 waiting_from = end_of_time;
  std::erase_if(lives_, [&](const Life& life) {
    if (life.fate == Fate::needed) tell(life, events);
    if (life.fate != Fate::open) return true;
    waiting_from = std::min(waiting_from, life.birth);
    // The thread may yet need the name that its parent had then.
    mappings.notice(life.pid, life.birth);
    return false;
  });
  return waiting_from;
}

void FleetingThreads::release(std::vector<ProcessEvent>& events, MappingBacklog& mappings) {
  for (MappingBacklog::Entry& entry : mappings.entries()) entry.awaits_thread = false;
  for (const Life& life : lives_) tell(life, events);
  for (const End& end : ends_) tell(end, events);
  lives_.clear();
  ends_.clear();
  sampled_.clear();
}

void FleetingThreads::tell(const End& end, std::vector<ProcessEvent>& events) {
  events.push_back(
      {.kind = ProcessEvent::Kind::exit, .time = end.time, .pid = end.pid, .tid = end.tid});
}

void FleetingThreads::tell(const Life& life, std::vector<ProcessEvent>& events) {
  events.push_back({.kind = ProcessEvent::Kind::fork,
                    .time = life.birth,
                    .pid = life.pid,
                    .tid = life.tid,
                    .parent_pid = life.pid,
                    .parent_tid = life.parent_tid});
  if (life.death != end_of_time) tell(End{life.death, life.pid, life.tid}, events);
}

// The kernel hands out tids in a row, so their low bits make a good hash.
void FleetingThreads::index_lives() {
  buckets_.assign(std::bit_ceil(lives_.size()), none);
  for (u32 index = 0; index < lives_.size(); ++index) {
    lives_[index].next_in_bucket = std::exchange(bucket_of(lives_[index].tid), index);
    lives_[index].fate = Fate::dropped;
  }
}

void FleetingThreads::pair_ends(std::vector<ProcessEvent>& events, u64 heard) {
  std::erase_if(ends_, [&](const End& end) {
    if (end.time > heard) return false;
    Life* life = life_at(end.tid, end.time);
    if (life != nullptr && life->pid == end.pid && life->death == end_of_time) {
      life->death = end.time;
    } else {
      tell(end, events);
    }
    return true;
  });
}

void FleetingThreads::decide_fates(const std::vector<ProcessEvent>& events, u64 settled) {
  for (const u32 tid : sampled_) {
    for (u32 index = bucket_of(tid); index != none; index = lives_[index].next_in_bucket) {
      if (lives_[index].tid == tid) raise_fate(&lives_[index], Fate::needed);
    }
  }
  sampled_.clear();
  // A new process gets the name and the stack of the thread that forks it.
  for (const ProcessEvent& event : events) {
    if (event.kind == ProcessEvent::Kind::fork)
      raise_fate(life_at(event.parent_tid, event.time), Fate::needed);
  }
  for (Life& life : lives_) {
    if (life.death == end_of_time || life.death + time_to_die > settled)
      raise_fate(&life, Fate::open);
  }
  for (Life& life : lives_) {
    if (life.fate == Fate::open && life.birth + longest_fleeting_life <= settled)
      raise_fate(&life, Fate::needed);
  }
}

void FleetingThreads::raise_fate(Life* life, Fate fate) {
  for (; life != nullptr && life->fate < fate; life = life_at(life->parent_tid, life->birth))
    life->fate = fate;
}

FleetingThreads::Life* FleetingThreads::life_at(u32 tid, u64 time) {
  Life* latest = nullptr;
  for (u32 index = bucket_of(tid); index != none; index = lives_[index].next_in_bucket) {
    Life& life = lives_[index];
    if (life.tid == tid && life.birth <= time && (latest == nullptr || life.birth > latest->birth))
      latest = &life;
  }
  return latest;
}

}  // namespace addrtop
