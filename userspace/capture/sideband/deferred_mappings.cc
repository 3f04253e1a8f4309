#include "capture/sideband/deferred_mappings.h"

#include <sys/mman.h>

#include "model/clock.h"

namespace addrtop {
namespace {

// Following fewer in a second takes a small part of the default budget.
constexpr u32 busy_mappings = 256;
constexpr u64 last_address = ~u64{0};

template <typename Mappings>
auto first_ending_after(Mappings& mappings, u64 address) {
  const auto next = mappings.upper_bound(address);
  return next != mappings.begin() && end_of_range(std::prev(next)->second) > address
             ? std::prev(next)
             : next;
}

template <typename Test>
bool overlaps_any(const AddressSpace& space, const ProcessEvent& event, const Test& test) {
  for (const Mapping* each = space.at_or_before(end_of_range(event) - 1);
       each != nullptr && each->end > event.start;
       each = each->start == 0 ? nullptr : space.at_or_before(each->start - 1)) {
    if (test(*each)) return true;
  }
  return false;
}

ProcessEvent part_of(ProcessEvent mapping, u64 start, u64 end) {
  mapping.file_offset += start - mapping.start;
  mapping.start = start;
  mapping.length = end - start;
  return mapping;
}

// The end comes a nanosecond early, since the event that caused it may be a new mapping there.
void tell_life(ProcessEvent& mapping, u64 end_time, std::vector<ProcessEvent>& past) {
  const ProcessEvent end = unmapping(mapping.pid, end_time - 1, mapping.start, mapping.length);
  past.push_back(std::move(mapping));
  past.push_back(end);
}

}  // namespace

bool DeferredMappings::take(ProcessEvent& event, std::vector<ProcessEvent>& due) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::mapping) return take_mapping(event, due);
  if (event.kind == Kind::unmapped) return take_removal(event, due);
  const bool is_fork = event.kind == Kind::fork;
  // A child inherits every mapping, and a thread's stack is named from the moment of its birth.
  if (is_fork) release_process(event.parent_pid, due);
  if (event.kind == Kind::exec || (is_fork && event.pid != event.parent_pid)) {
    if (auto earlier = processes_.extract(event.pid))
      bury(earlier.mapped().mappings, 0, last_address, event.time);
  }
  return false;
}

bool DeferredMappings::take_mapping(ProcessEvent& mapping, std::vector<ProcessEvent>& due) {
  Process& process = processes_[mapping.pid];
  const bool is_in_order = mapping.time > process.last_time;
  process.last_time = std::max(process.last_time, mapping.time);
  if (process.last_time >= process.second_start + ns_per_second) {
    process.second_start = process.last_time;
    process.made_in_second = 0;
  }
  if (++process.made_in_second > busy_mappings)
    process.busy_until = process.last_time + ns_per_second;

  const u64 start = mapping.start;
  if (!is_in_order || mapping.time >= process.busy_until || !can_wait(mapping)) {
    release(process.mappings, start, end_of_range(mapping), due);
    return false;
  }
  bury(process.mappings, start, end_of_range(mapping), mapping.time);
  process.mappings.emplace(start, std::move(mapping));
  ++live_count_;
  return true;
}

bool DeferredMappings::take_removal(const ProcessEvent& removal, std::vector<ProcessEvent>& due) {
  const auto found = processes_.find(removal.pid);
  if (found == processes_.end()) return false;
  Process& process = found->second;
  if (removal.time <= process.last_time) {
    release(process.mappings, removal.start, end_of_range(removal), due);
    return false;
  }
  process.last_time = removal.time;
  return bury(process.mappings, removal.start, end_of_range(removal), removal.time) ==
             removal.length &&
         !overlaps_any(known_.of(removal.pid), removal, [](const Mapping&) { return true; });
}

// Anonymous memory is a stack or a .bss by what is mapped beside it, and when. So are a library's
// variables, which a loader maps over a first mapping of the whole file.
bool DeferredMappings::can_wait(const ProcessEvent& mapping) const {
  return (mapping.protection & PROT_EXEC) == 0 && mapping.inode != 0 && mapping.length != 0 &&
         !is_needed_at_once_(mapping.name) &&
         !overlaps_any(known_.of(mapping.pid), mapping, [](const Mapping& known) {
           return known.inode != 0 || (known.protection & PROT_EXEC) != 0;
         });
}

void DeferredMappings::release_process(u32 pid, std::vector<ProcessEvent>& due) {
  if (const auto process = processes_.find(pid); process != processes_.end())
    release(process->second.mappings, 0, last_address, due);
}

void DeferredMappings::release_for(const MappingChange& change, std::vector<ProcessEvent>& due) {
  const auto process = processes_.find(change.pid);
  if (process == processes_.end()) return;
  for (const auto& [start, length] :
       {std::pair{change.source, change.vacated_length}, {change.start, change.length}})
    release(process->second.mappings, start, end_of_range(start, std::max<u64>(length, 1)), due);
}

void DeferredMappings::release(Mappings& mappings, u64 start, u64 end,
                               std::vector<ProcessEvent>& due) {
  for (auto each = first_ending_after(mappings, start); each != mappings.end() && each->first < end;
       each = mappings.erase(each)) {
    due.push_back(std::move(each->second));
    --live_count_;
  }
}

// Returns how many bytes it has cut out of the mappings.
u64 DeferredMappings::bury(Mappings& mappings, u64 start, u64 end, u64 time) {
  u64 bytes = 0;
  auto each = first_ending_after(mappings, start);
  while (each != mappings.end() && each->first < end) {
    ProcessEvent mapping = std::move(each->second);
    each = mappings.erase(each);
    --live_count_;
    const u64 own_end = end_of_range(mapping);
    for (const auto& [from, to] : {std::pair{mapping.start, start}, {end, own_end}}) {
      if (from >= to) continue;
      mappings.emplace_hint(each, from, part_of(mapping, from, to));
      ++live_count_;
    }
    const u64 from = std::max(start, mapping.start);
    const u64 to = std::min(end, own_end);
    bytes += to - from;
    if (mapping.time < time) gone_.push_back({part_of(std::move(mapping), from, to), time});
  }
  return bytes;
}

void DeferredMappings::release_needed(u64 time, std::vector<ProcessEvent>& due,
                                      std::vector<ProcessEvent>& past) {
  for (const Use& use : std::span(uses_).first(live_count_ != 0 ? uses_.size() : 0)) {
    const auto process = processes_.find(use.pid);
    if (process == processes_.end()) continue;
    Mappings& mappings = process->second.mappings;
    const auto mapping = first_ending_after(mappings, use.address);
    if (mapping != mappings.end() && mapping->second.time <= use.time)
      release(mappings, use.address, use.address + 1, due);
  }
  release_gone_if_used(past);
  for (auto each = processes_.begin(); each != processes_.end();) {
    Process& process = each->second;
    if (process.busy_until <= time) release(process.mappings, 0, last_address, due);
    const bool is_idle = process.mappings.empty() && process.last_time + ns_per_second <= time;
    each = is_idle ? processes_.erase(each) : std::next(each);
  }
}

// A small mapping has few samples in its place, and a brief one has few in its time.
void DeferredMappings::release_gone_if_used(std::vector<ProcessEvent>& past) {
  if (gone_.empty()) return;
  std::vector<Use> by_address = uses_;
  std::ranges::sort(by_address, {}, &Use::address);
  std::ranges::sort(uses_, {}, &Use::time);
  const auto within = [](const std::vector<Use>& uses, u64 Use::*member, u64 from, u64 to) {
    const auto first = std::ranges::lower_bound(uses, from, {}, member);
    return std::span(first, std::ranges::lower_bound(first, uses.end(), to, {}, member));
  };
  std::erase_if(gone_, [&](Gone& gone) {
    const ProcessEvent& mapping = gone.mapping;
    const auto in_place = within(by_address, &Use::address, mapping.start, end_of_range(mapping));
    if (in_place.empty()) return false;
    const auto in_time = within(uses_, &Use::time, mapping.time, gone.end_time);
    const bool is_used = std::ranges::any_of(
        in_place.size() < in_time.size() ? in_place : in_time, [&](const Use& use) {
          return use.pid == mapping.pid && use.address - mapping.start < mapping.length &&
                 use.time >= mapping.time && use.time < gone.end_time;
        });
    if (is_used) tell_life(gone.mapping, gone.end_time, past);
    return is_used;
  });
}

void DeferredMappings::release_all(std::vector<ProcessEvent>& due,
                                   std::vector<ProcessEvent>& past) {
  for (auto& [pid, process] : processes_) release(process.mappings, 0, last_address, due);
  processes_.clear();
  for (Gone& gone : gone_) tell_life(gone.mapping, gone.end_time, past);
  gone_.clear();
}

void DeferredMappings::forget_until(u64 time) {
  std::erase_if(gone_, [time](const Gone& gone) { return gone.end_time <= time; });
  std::erase_if(uses_, [time](const Use& use) { return use.time <= time; });
}

}  // namespace addrtop
