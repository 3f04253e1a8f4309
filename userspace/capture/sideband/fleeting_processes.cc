#include "capture/sideband/fleeting_processes.h"

#include <algorithm>
#include <optional>

#include "system/procfs.h"

namespace addrtop {

u64 FleetingProcesses::thin(std::vector<ProcessEvent>& events, Mappings& mappings, u64 settled) {
  list_lives(events);
  // One process's mappings come in long rows, and most often it is an old one.
  std::optional<u32> old_pid;
  const auto is_old = [&](u32 pid) {
    if (pid != old_pid && !latest_lives_.contains(pid)) old_pid = pid;
    return pid == old_pid;
  };
  for (const MappingBacklog::Entry& mapping : mappings) {
    if (is_old(mapping.pid)) continue;
    if (const std::size_t index = life_at(mapping.pid, mapping.time); index != none)
      lives_[index].last_mapping = std::max(lives_[index].last_mapping, mapping.time);
  }
  u64 waiting_from = end_of_time;
  for (auto life = lives_.rbegin(); life != lives_.rend(); ++life) {
    life->fate = std::max(life->fate, own_fate(*life, settled));
    // A chain of forks must not keep its first link waiting.
    if (life->fate == Fate::open && life->birth + longest_fleeting_life <= settled)
      life->fate = Fate::needed;
    if (life->fate == Fate::open) waiting_from = life->birth;
    if (life->parent != none)
      lives_[life->parent].fate = std::max(lives_[life->parent].fate, life->fate);
  }
  const auto is_dropped = [&](const auto& event) {
    return !is_old(event.pid) && fate_at(event.pid, event.time) == Fate::dropped;
  };
  std::erase_if(events, is_dropped);
  std::erase_if(mappings, is_dropped);
  sampled_.clear();
  return waiting_from;
}

void FleetingProcesses::list_lives(const std::vector<ProcessEvent>& events) {
  using Kind = ProcessEvent::Kind;
  std::vector<const ProcessEvent*> milestones;
  milestones.reserve(events.size());
  for (const ProcessEvent& event : events) milestones.push_back(&event);
  std::ranges::stable_sort(milestones, {}, &ProcessEvent::time);
  lives_.clear();
  latest_lives_.clear();
  for (const ProcessEvent* event : milestones) {
    const std::size_t index = life_at(event->pid, event->time);
    if (event->kind == Kind::fork && event->pid != event->parent_pid) {
      lives_.push_back({event->pid, event->time, life_at(event->parent_pid, event->time), index});
      latest_lives_[event->pid] = lives_.size() - 1;
    } else if (index != none) {
      Life& life = lives_[index];
      if (event->kind == Kind::fork) ++life.threads;
      if (event->kind == Kind::exec) life.last_exec = event->time;
      if (event->kind == Kind::exit && --life.threads == 0) life.death = event->time;
    }
  }
}

std::size_t FleetingProcesses::life_at(u32 pid, u64 time) const {
  const auto latest = latest_lives_.find(pid);
  std::size_t index = latest == latest_lives_.end() ? none : latest->second;
  while (index != none && lives_[index].birth > time) index = lives_[index].earlier;
  return index;
}

FleetingProcesses::Fate FleetingProcesses::fate_at(u32 pid, u64 time) const {
  const std::size_t life = life_at(pid, time);
  return life == none ? Fate::needed : lives_[life].fate;
}

FleetingProcesses::Fate FleetingProcesses::own_fate(const Life& life, u64 settled) const {
  if (sampled_.contains(life.pid)) return Fate::needed;
  if (life.threads != 0 || life.death + time_to_die > settled) return Fate::open;
  // The exec of a set-id program looks like an exit, but the process lives on.
  if (life.last_exec > life.last_mapping) return Fate::needed;
  return task_exists(life.pid) ? Fate::open : Fate::dropped;
}

}  // namespace addrtop
