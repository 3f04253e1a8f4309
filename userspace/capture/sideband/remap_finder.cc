#include "capture/sideband/remap_finder.h"

#include <span>

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

// A process is looked at less often while that finds nothing.
constexpr u64 shortest_pause = 40'000'000;
constexpr u64 longest_pause = ns_per_second;
// Looking takes at most one part in so many of a CPU.
constexpr u64 rest_factor = 1000;
// A process may have this many mappings that are gone, and as many again as it has in truth.
constexpr std::size_t spare_mappings = 4096;

}  // namespace

void RemapFinder::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  // Without names, the pool stays empty.
  known_.apply({.kind = event.kind,
                .time = event.time,
                .pid = event.pid,
                .tid = event.tid,
                .parent_pid = event.parent_pid,
                .parent_tid = event.parent_tid,
                .start = event.start,
                .length = event.length,
                .inode = event.kind == Kind::mapping ? event.inode : 0});
  if (event.kind == Kind::mapping) {
    weigh_pile(event);
  } else if (event.kind == Kind::fork && true_sizes_.contains(event.parent_pid)) {
    true_sizes_.insert_or_assign(event.pid, std::size_t{true_sizes_[event.parent_pid]});
  } else if (event.kind == Kind::exec) {
    true_sizes_.erase(event.pid);
  } else if (event.kind == Kind::exit && event.pid == event.tid) {
    true_sizes_.erase(event.pid);
    watched_.erase(event.pid);
  }
}

void RemapFinder::weigh_pile(const ProcessEvent& mapping) {
  const std::size_t size = known_.mappings(mapping.pid).size();
  if (size <= spare_mappings) return;
  std::size_t& true_size = true_sizes_[mapping.pid];
  if (mapping.time == 0) true_size = size;
  if (size <= 2 * true_size + spare_mappings) return;
  true_size = size;
  piled_up_.push_back(mapping.pid);
}

void RemapFinder::find(u64 time, std::vector<ProcessEvent>& events) {
  for (const u32 pid : std::exchange(piled_up_, {})) find_unmapped(pid, time, events);
  find_moved(time, events);
}

// Only the gaps between listed mappings are sure: the list breaks off if the process ends.
void RemapFinder::find_unmapped(u32 pid, u64 time, std::vector<ProcessEvent>& events) {
  u64 gap = 0;
  read_mappings(pid, [&](const ProcessEvent& present) {
    const Mapping* known = known_.mappings(pid).at_or_after(gap);
    if (known != nullptr && known->start < present.start) {
      known_.apply(events.emplace_back(ProcessEvent{.kind = ProcessEvent::Kind::unmapped,
                                                    .time = time,
                                                    .pid = pid,
                                                    .tid = pid,
                                                    .start = gap,
                                                    .length = present.start - gap}));
    }
    gap = std::max(gap, present.start + present.length);
  });
  if (const auto size = true_sizes_.find(pid); size != true_sizes_.end())
    size->second = known_.mappings(pid).size();
}

void RemapFinder::find_moved(u64 time, std::vector<ProcessEvent>& events) {
  if (time < next_look_) return;

  std::erase_if(watched_, [time](const auto& entry) {
    return !entry.second.has_samples && entry.second.next_look + longest_pause < time;
  });
  std::pair<const u32, Watched>* most_due = nullptr;
  for (auto& entry : watched_) {
    Watched& watched = entry.second;
    // Most processes are gone before their first look.
    if (watched.next_look == 0) watched.next_look = time + shortest_pause;
    if (watched.has_samples && watched.next_look <= time &&
        (most_due == nullptr || watched.next_look < most_due->second.next_look)) {
      most_due = &entry;
    }
  }
  if (most_due == nullptr) return;
  const u64 started = now(CLOCK_THREAD_CPUTIME_ID);
  look_at(most_due->first, most_due->second, events, time);
  next_look_ = time + rest_factor * (now(CLOCK_THREAD_CPUTIME_ID) - started);
}

void RemapFinder::look_at(u32 pid, Watched& watched, std::vector<ProcessEvent>& events, u64 time) {
  const std::size_t first = events.size();
  read_mappings(pid, [&](ProcessEvent& mapping) {
    mapping.time = time;
    if (mapping.inode == 0 && mapping.name.empty()) add_missing_parts(mapping, events);
  });
  for (const ProcessEvent& found : std::span(events).subspan(first)) known_.apply(found);
  const u64 pause = events.size() != first ? 0 : 2 * watched.pause;
  watched = {.pause = std::clamp(pause, shortest_pause, longest_pause)};
  watched.next_look = time + watched.pause;
}

void RemapFinder::add_missing_parts(const ProcessEvent& anonymous,
                                    std::vector<ProcessEvent>& events) const {
  const u64 end = anonymous.start + anonymous.length;
  const auto add = [&](u64 from, u64 to) {
    if (from >= to) return;
    ProcessEvent& part = events.emplace_back(anonymous);
    part.start = from;
    part.length = to - from;
  };
  const AddressSpace& known = known_.mappings(anonymous.pid);
  const Mapping* next = known.covering(anonymous.start);
  if (next == nullptr) next = known.at_or_after(anonymous.start);
  u64 covered = anonymous.start;
  for (; next != nullptr && next->start < end; next = known.at_or_after(next->end)) {
    if (next->inode != 0) continue;
    add(covered, next->start);
    covered = std::max(covered, next->end);
  }
  add(covered, end);
}

}  // namespace addrtop
