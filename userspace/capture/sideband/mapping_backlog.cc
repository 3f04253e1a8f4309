#include "capture/sideband/mapping_backlog.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "bpf/table.h"
#include "capture/sideband/removed_ranges.h"

namespace addrtop {

bool MappingBacklog::takes(const perf::Record& record) {
  return record.type == PERF_RECORD_MMAP2 ||
         (record.type == PERF_RECORD_COMM && (record.misc & PERF_RECORD_MISC_COMM_EXEC) == 0);
}

void MappingBacklog::add(Bytes record, u64 time) {
  struct Mmap2 {
    u64 start;
    u64 length;
    std::array<u64, 4> file;
    u32 protection;
    u32 flags;
  };
  const perf::Record parts(record);
  ByteReader in(parts.body);
  const auto [pid, tid] = in.read<std::array<u32, 2>>();
  if (parts.type == PERF_RECORD_COMM) {
    append(record, time, pid, ~u64{tid}, 1);
  } else if (const auto mapping = in.read<Mmap2>(); (mapping.protection & PROT_EXEC) == 0) {
    append(record, time, pid, mapping.start, mapping.length);
  } else {
    append(record, time, pid, 0, 0);
  }
}

// A mapping's record may include its neighbours, so a removal replaces only an earlier removal.
void MappingBacklog::add_removal(Bytes record, const MappingChange& change) {
  append(record, change.time, change.pid, change.start + 1, change.length).is_removal = true;
}

// The entry is filled in place: a copy would have to wait for all earlier stores, which miss the
// cache.
MappingBacklog::Entry& MappingBacklog::append(Bytes record, u64 time, u32 pid, u64 place,
                                              u64 length) {
  Entry& entry = entries_.emplace_back();
  entry.time = time;
  entry.pid = pid;
  entry.size = static_cast<u32>(record.size());
  entry.offset = bytes_.size();
  entry.place = place;
  entry.length = length;
  bytes_.insert(bytes_.end(), record.begin(), record.end());
  return entry;
}

std::optional<ProcessEvent> MappingBacklog::parse(const perf::Record& record) {
  if (const auto change = MappingChange::from(record))
    return unmapping(change->pid, change->time, change->start, change->length);
  return perf::parse_process_event(record);
}

void MappingBacklog::drop_replaced(std::span<const ProcessEvent> events, u64 settled) {
  // A child inherits what its parent has at the fork.
  for (const ProcessEvent& event : events)
    notice(event.kind == ProcessEvent::Kind::fork ? event.parent_pid : event.pid, event.time);
  for (const Entry& entry : entries_) {
    if (entry.length == 0) notice(entry.pid, entry.time);
  }
  std::ranges::sort(uses_);
  sort_entries();
  drop_unmapped(settled);
  link_entries();
  for (Entry& entry : entries_) {
    entry.is_undecided = false;
    if (entry.is_needed || entry.follows == end_of_time || entry.replaced == end_of_time) continue;
    // The time since the place's last record counts too. So the mappings that come right after a
    // library's code stay, which tell where its variables are.
    entry.is_needed = entry.time <= last_settled_ ||
                      is_used(entry.pid, entry.follows, entry.replaced) ||
                      (entry.time <= settled && entry.replaced > settled);
    entry.is_undecided = !entry.is_needed;
  }
  std::erase_if(entries_, [settled](const Entry& entry) {
    return entry.is_undecided && entry.replaced <= settled;
  });
  last_settled_ = std::max(last_settled_, settled);
  std::erase_if(uses_, [this](const auto& use) { return use.second <= last_settled_; });
}

// Each ring gives a sorted run, and a busy process stays on one CPU for long, so merging the runs
// moves few entries.
void MappingBacklog::sort_entries() {
  const auto is_earlier = [](const Entry& one, const Entry& other) {
    return one.time < other.time;
  };
  const auto end = entries_.end();
  for (std::size_t pairs = 2; pairs > 1;) {
    pairs = 0;
    for (auto first = entries_.begin(); first != end; ++pairs) {
      const auto middle = std::is_sorted_until(first, end, is_earlier);
      const auto last = std::is_sorted_until(middle, end, is_earlier);
      if (middle != last) {
        std::inplace_merge(std::upper_bound(first, middle, *middle, is_earlier), middle,
                           std::lower_bound(middle, last, *std::prev(middle), is_earlier),
                           is_earlier);
      }
      first = last;
    }
  }
}

// Going back in time, this gathers what each process unmaps before its next use. No sample can tell
// what was done to those addresses earlier, whatever the places and sizes of the records.
void MappingBacklog::drop_unmapped(u64 settled) {
  struct Stretch {
    u64 use = end_of_time;  // the one with which it begins
    RemovedRanges removed;
  };
  std::unordered_map<u32, Stretch> stretches;  // by pid
  Stretch* stretch = nullptr;
  u32 pid = 0;
  const auto is_unmapped = [&](const Entry& entry) {
    if (entry.time > settled || entry.time <= last_settled_ || entry.length == 0 ||
        entry.renamed_thread())
      return false;
    if (stretch == nullptr || entry.pid != pid) stretch = &stretches[pid = entry.pid];
    if (entry.time <= stretch->use) {
      stretch->removed.clear();
      stretch->use = last_use(pid, entry.time);
    }
    const u64 start = entry.place - (entry.is_removal ? 1 : 0);
    const u64 end = end_of_range(start, entry.length);
    if (stretch->removed.covers(start, end)) return true;
    if (entry.is_removal) stretch->removed.add(start, end);
    return false;
  };
  auto kept = entries_.rbegin();
  for (auto entry = kept; entry != entries_.rend(); ++entry) {
    if (!is_unmapped(*entry)) *kept++ = *entry;
  }
  entries_.erase(entries_.begin(), kept.base());
}

void MappingBacklog::link_entries() {
  // The latest entry for each place, by a hash. A collision only keeps a record.
  std::array<Entry*, 512> latest{};
  for (Entry& entry : entries_) {
    if (entry.length == 0) continue;
    Entry* last =
        std::exchange(latest[at_mix(at_mix(0, entry.place), entry.pid) % latest.size()], &entry);
    if (last == nullptr || last->pid != entry.pid || last->place != entry.place) continue;
    entry.follows = std::min(entry.follows, last->time);
    if (entry.length >= last->length) last->replaced = std::min(last->replaced, entry.time);
  }
}

// Returns 0 if there is none.
u64 MappingBacklog::last_use(u32 pid, u64 until) const {
  const auto next = std::ranges::upper_bound(uses_, std::pair(pid, until));
  return next != uses_.begin() && std::prev(next)->first == pid ? std::prev(next)->second : 0;
}

bool MappingBacklog::is_used(u32 pid, u64 from, u64 to) const {
  const auto use = std::ranges::lower_bound(uses_, std::pair(pid, from));
  return use != uses_.end() && *use <= std::pair(pid, to);
}

}  // namespace addrtop
