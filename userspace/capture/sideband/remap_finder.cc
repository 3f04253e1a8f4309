#include "capture/sideband/remap_finder.h"

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

// A process is looked at less often while that finds nothing.
constexpr u64 shortest_pause = 40'000'000;
constexpr u64 longest_pause = ns_per_second;
// Looking takes at most one part in so many of a CPU.
constexpr u64 rest_factor = 1000;

}  // namespace

void RemapFinder::complete(std::vector<ProcessEvent>& events, u64 time) {
  using Kind = ProcessEvent::Kind;
  for (const ProcessEvent& event : events) {
    if (event.kind == Kind::exit && event.pid == event.tid) watched_.erase(event.pid);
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
  }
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
  for (ProcessEvent& mapping : read_mappings(pid)) {
    if (mapping.inode != 0 || !mapping.name.empty()) continue;
    mapping.time = time;
    add_missing_parts(mapping, events);
  }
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
  const std::map<u64, Mapping>& known = known_.mappings(anonymous.pid);
  auto next = known.upper_bound(anonymous.start);
  if (next != known.begin()) --next;
  u64 covered = anonymous.start;
  for (; next != known.end() && next->first < end; ++next) {
    if (next->second.inode != 0) continue;
    add(covered, next->first);
    covered = std::max(covered, next->second.end);
  }
  add(covered, end);
}

}  // namespace addrtop
