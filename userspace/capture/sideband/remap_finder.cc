#include "capture/sideband/remap_finder.h"

#include <sys/mman.h>

#include <span>

#include "model/clock.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

// Looking takes at most one part in so many of a CPU, but may run ahead of that by some time.
constexpr u64 rest_factor = 500;
constexpr u64 longest_advance = 2 * ns_per_second;
// A process may have this many mappings that are gone, and as many again as it has in truth.
constexpr std::size_t spare_mappings = 4096;

// Whether a file is mapped as data, and not as a segment next to its code.
bool is_view_of_file(const Mapping& mapping, const AddressSpace& space) {
  const auto leads_to_code = [&](const auto& next_to) {
    constexpr int most_segments = 6;
    const Mapping* each = &mapping;
    for (int step = 0; step < most_segments && each != nullptr && each->inode == mapping.inode;
         ++step, each = next_to(*each)) {
      if ((each->protection & PROT_EXEC) != 0) return true;
    }
    return false;
  };
  return mapping.inode != 0 &&
         !leads_to_code([&space](const Mapping& each) { return space.at_or_after(each.end); }) &&
         !leads_to_code(
             [&space](const Mapping& each) { return space.at_or_before(each.start - 1); });
}

}  // namespace

void RemapFinder::notice_mapping_at(u32 pid, u64 address) {
  const Mapping* mapping = known_.of(pid).covering(address);
  if (mapping == nullptr) return;
  last_sampled_ = {pid, mapping->start, mapping->end, 0};
  if (mapping->inode != 0) sampled_files_.emplace(pid, mapping->start);
}

void RemapFinder::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::exec || (event.kind == Kind::fork && event.pid != event.parent_pid)) {
    if (const auto watched = watched_.find(event.pid); watched != watched_.end())
      watched->second.last_start = event.time;
  }
  if (event.kind == Kind::mapping) {
    weigh_pile(event);
    if (misses_changes_ && event.time > last_call_)
      new_mappings_.push_back({event.pid, event.start, event.start + event.length, event.time});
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
  const std::size_t size = known_.of(mapping.pid).size();
  if (size <= spare_mappings) return;
  std::size_t& true_size = true_sizes_[mapping.pid];
  if (mapping.time == 0) true_size = size;
  if (size <= 2 * true_size + spare_mappings) return;
  true_size = size;
  piled_up_.push_back(mapping.pid);
}

void RemapFinder::find(u64 time, bool misses_changes, std::vector<ProcessEvent>& events,
                       const Completer& complete) {
  for (const u32 pid : std::exchange(piled_up_, {})) {
    complete(pid);
    look_at(pid, time, false, events);
  }
  const auto views = take_sampled_views();
  confirms_views_ = misses_changes;
  misses_changes = misses_changes || losses_ != 0;
  misses_changes ? look_at_sampled(time, complete, events) : watched_.clear();
  for (const auto& [pid, view] : views) {
    if (confirms_views_) withdraw_if_gone(pid, view, time, events);
  }
  std::erase_if(movers_, [](u32 pid) { return !task_exists(pid); });
  misses_changes_ = misses_changes;
  new_mappings_.clear();
  last_call_ = time;
}

// The samples in a new mapping came before it was known, so it counts as sampled.
std::vector<std::pair<u32, Mapping>> RemapFinder::take_sampled_views() {
  for (const NewMapping& mapping : new_mappings_) {
    if (movers_.contains(mapping.pid) || watched_.contains(mapping.pid))
      sampled_files_.emplace(mapping.pid, mapping.start);
  }
  std::vector<std::pair<u32, Mapping>> views;
  for (const auto& [pid, start] : sampled_files_) {
    const Mapping* mapping = known_.of(pid).covering(start);
    if (mapping != nullptr && is_view_of_file(*mapping, known_.of(pid)))
      views.emplace_back(pid, *mapping);
  }
  sampled_files_.clear();
  last_sampled_ = {};
  return views;
}

// Other memory may have been moved to where a file was, and may be gone again. That is likely in a
// process that moves memory, and nothing rules it out in one whose maps were not read.
void RemapFinder::withdraw_if_gone(u32 pid, const Mapping& view, u64 time,
                                   std::vector<ProcessEvent>& events) {
  const auto watched = watched_.find(pid);
  const bool was_skipped = watched != watched_.end() && watched->second.has_samples;
  if ((!was_skipped && !movers_.contains(pid)) || !lacks_file_mapping(pid, view.start, view.end))
    return;
  events.push_back(withdrawal(pid, view.start, view.end, time));
  known_.follow(events.back());
}

void RemapFinder::look_at_sampled(u64 time, const Completer& complete,
                                  std::vector<ProcessEvent>& events) {
  std::erase_if(watched_, [time](const auto& entry) {
    return !entry.second.has_samples && entry.second.last_look + ns_per_second < time;
  });
  std::vector<std::pair<u64, u32>> due;
  for (const auto& [pid, watched] : watched_) {
    if (watched.has_samples) due.emplace_back(watched.last_look, pid);
  }
  std::ranges::sort(due);
  paid_until_ = std::max(paid_until_, time);
  for (const auto& [last_look, pid] : due) {
    if (paid_until_ > time + longest_advance) break;
    const u64 started = now(CLOCK_THREAD_CPUTIME_ID);
    Watched& watched = watched_[pid];
    // What was lost is most often an exec, and the samples since then are still waiting.
    const bool is_after_loss = watched.losses != losses_;
    const u64 since = std::min(std::max(last_loss_, watched.last_start) + 1, time);
    // Where BPF tells of changes, one look makes up for a loss.
    if (is_after_loss || confirms_views_) {
      complete(pid);
      look_at(pid, is_after_loss ? since : time, is_after_loss, events);
    }
    watched = {.last_look = time, .losses = losses_};
    paid_until_ += rest_factor * (now(CLOCK_THREAD_CPUTIME_ID) - started);
  }
}

// Only the gaps between listed mappings are sure: the list breaks off if the process ends. The
// events that are read next tell of any later change, and take effect after these.
void RemapFinder::look_at(u32 pid, u64 time, bool is_after_loss,
                          std::vector<ProcessEvent>& events) {
  const std::size_t first = events.size();
  u64 gap = 0;
  (is_after_loss ? snapshot_process : read_mappings)(pid, [&](ProcessEvent& present) {
    present.time = time;
    if (present.kind == ProcessEvent::Kind::rename) return events.push_back(present);
    const Mapping* known = known_.of(pid).covering(gap);
    if (known == nullptr) known = known_.of(pid).at_or_after(gap);
    if (gap < present.start && known != nullptr && known->start < present.start)
      events.push_back(unmapping(pid, time, gap, present.start - gap));
    gap = std::max(gap, present.start + present.length);
    if (is_after_loss || !present.name.starts_with('[')) correct(present, events);
    if (present.name == "[heap]") correct_heap(present, events);
  });
  for (const ProcessEvent& found : std::span(events).subspan(first)) known_.follow(found);
  if (const auto size = true_sizes_.find(pid); size != true_sizes_.end())
    size->second = known_.of(pid).size();
}

// Nothing tells when a file's memory became another's. So it has no name for as far back as samples
// are still waiting for theirs, or to when it was last announced.
ProcessEvent RemapFinder::withdrawal(u32 pid, u64 start, u64 end, u64 time) const {
  u64 since = last_call_;
  for (const NewMapping& mapping : new_mappings_) {
    if (mapping.pid == pid && mapping.start < end && mapping.end > start)
      since = std::max(since, mapping.time);
  }
  return unmapping(pid, std::min(since + 1, time), start, end - start);
}

void RemapFinder::correct(const ProcessEvent& present, std::vector<ProcessEvent>& events) {
  for (const KnownMappings::Difference& difference : known_.differences_from(present)) {
    movers_.insert(present.pid);
    if (difference.was_file || present.inode != 0)
      events.push_back(withdrawal(present.pid, difference.start, difference.end, present.time));
    events.push_back(KnownMappings::piece_of(present, difference));
  }
}

// The kernel announces a new piece of the heap as anonymous, though it was the heap from the start.
void RemapFinder::correct_heap(const ProcessEvent& present,
                               std::vector<ProcessEvent>& events) const {
  const Mapping* known = known_.of(present.pid).covering(present.start);
  if (known == nullptr || known_.name_of(*known) != "[anon]") return;
  events.push_back(present);
  events.back().time =
      withdrawal(present.pid, present.start, present.start + present.length, present.time).time;
}

}  // namespace addrtop
