#include "capture/sideband/mapping_backlog.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "bpf/table.h"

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
  Entry entry{time, in.read<u32>(), static_cast<u32>(record.size()), bytes_.size()};
  const auto tid = in.read<u32>();
  if (parts.type == PERF_RECORD_COMM) {
    entry.place = ~u64{tid};
    entry.length = 1;
  } else if (const auto mapping = in.read<Mmap2>(); (mapping.protection & PROT_EXEC) == 0) {
    entry.place = mapping.start;
    entry.length = mapping.length;
  }
  entries_.push_back(entry);
  bytes_.insert(bytes_.end(), record.begin(), record.end());
}

// A mapping's record may include its neighbours, so a removal replaces only an earlier removal.
void MappingBacklog::add_removal(Bytes record, const MappingChange& change) {
  entries_.push_back({change.time, change.pid, static_cast<u32>(record.size()), bytes_.size(),
                      change.start + 1, change.length});
  bytes_.insert(bytes_.end(), record.begin(), record.end());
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
  link_entries();
  std::ranges::sort(uses_);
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

void MappingBacklog::link_entries() {
  if (!std::ranges::is_sorted(entries_, {}, &Entry::time))
    std::ranges::stable_sort(entries_, {}, &Entry::time);
  // The latest entry for each place, by a hash. A collision only keeps a record.
  std::array<Entry*, 512> latest{};
  for (Entry& entry : entries_) {
    if (entry.length == 0) {
      notice(entry.pid, entry.time);
      continue;
    }
    Entry* last =
        std::exchange(latest[at_mix(at_mix(0, entry.place), entry.pid) % latest.size()], &entry);
    if (last == nullptr || last->pid != entry.pid || last->place != entry.place) continue;
    entry.follows = std::min(entry.follows, last->time);
    if (entry.length >= last->length) last->replaced = std::min(last->replaced, entry.time);
  }
}

bool MappingBacklog::is_used(u32 pid, u64 from, u64 to) const {
  const auto use = std::ranges::lower_bound(uses_, std::pair(pid, from));
  return use != uses_.end() && *use <= std::pair(pid, to);
}

}  // namespace addrtop
