#include "capture/sideband/known_mappings.h"

#include <sys/mman.h>

#include "rings/shared_memory.h"

namespace addrtop {
namespace {

// The inode of a System V segment is its id, which can be 0.
template <typename Memory>
bool maps_a_file(const Memory& memory) {
  return memory.inode != 0 || memory.device != 0;
}

}  // namespace

void KnownMappings::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  // Only an event of this kind shows that a thread from before the run is there.
  if (event.kind == Kind::rename) {
    table_.apply({.kind = event.kind, .time = event.time, .pid = event.pid, .tid = event.tid});
  } else {
    table_.apply(event);
  }
}

// On an overlay, a file has two inodes.
bool KnownMappings::agrees(const Mapping& known, const ProcessEvent& mapping) const {
  // A program that puts code in the place of its code has copied that, as onto huge pages.
  if (maps_a_file(known) && (known.protection & mapping.protection & PROT_EXEC) != 0 &&
      (!maps_a_file(mapping) || mapping.name.starts_with("/anon_hugepage")))
    return true;
  if (maps_a_file(known) != maps_a_file(mapping)) return false;
  if (!maps_a_file(known)) return known.protection == mapping.protection;
  return (known.inode == mapping.inode || names_.text(known.name) == mapping.name) &&
         known.file_offset - known.start == mapping.file_offset - mapping.start;
}

std::vector<KnownMappings::Difference> KnownMappings::differences_from(
    const ProcessEvent& mapping) const {
  const AddressSpace& space = of(mapping.pid);
  const u64 end = mapping.start + mapping.length;
  std::vector<Difference> differences;
  Difference open{mapping.start, end, false, mapping.start};
  const Mapping* next = space.covering(mapping.start);
  if (next == nullptr) next = space.at_or_after(mapping.start);
  for (; next != nullptr && next->start < end; next = space.at_or_after(next->end)) {
    if (!agrees(*next, mapping)) {
      open.was_file = open.was_file || maps_a_file(*next);
      continue;
    }
    open.end = next->start;
    if (open.start < open.end) differences.push_back(open);
    // A block that grows in many steps stays one mapping.
    const bool can_join = maps_a_file(*next) || names_.text(next->name) == "[anon]";
    open = {next->end, end, false, can_join ? std::max(next->start, mapping.start) : next->end};
  }
  if (open.start < open.end) differences.push_back(open);
  return differences;
}

ProcessEvent KnownMappings::piece_of(const ProcessEvent& mapping, const Difference& difference) {
  ProcessEvent piece = mapping;
  piece.start = difference.agreeing_from;
  piece.length = difference.end - piece.start;
  if (maps_a_file(mapping)) piece.file_offset += piece.start - mapping.start;
  return piece;
}

void KnownMappings::name_if_at_heap(ProcessEvent& event) const {
  if (event.kind != ProcessEvent::Kind::mapping || event.name != "//anon") return;
  const Mapping* before = of(event.pid).at_or_before(event.start);
  if (before == nullptr || before->end < event.start || names_.text(before->name) != "[heap]")
    return;
  event.name = event.start + event.length <= before->end ? "[heap]" : "[anon]";
}

std::vector<ProcessEvent> KnownMappings::events_for(const MappingChange& change) const {
  if (change.kind == AT_DETACHED) {
    const Mapping* segment = of(change.pid).covering(change.start);
    if (segment == nullptr || segment->start != change.start ||
        !names_.text(segment->name).starts_with("/SYSV"))
      return {};
    return {unmapping(change.pid, change.time, segment->start, segment->end - segment->start)};
  }
  ProcessEvent mapping{.time = change.time,
                       .pid = change.pid,
                       .tid = change.pid,
                       .start = change.start,
                       .length = change.length,
                       .file_offset = change.page_offset * rings::page_size(),
                       .device = change.has_file,
                       .inode = change.inode,
                       .protection = change.protection,
                       .map_flags = change.is_shared != 0 ? u32{MAP_SHARED} : u32{MAP_PRIVATE},
                       .name = change.kind == AT_HEAP_PIECE ? "[heap]" : "//anon"};
  if (change.kind == AT_HEAP_PIECE) return {mapping};
  return events_for_remap(change, std::move(mapping));
}

// BPF cannot tell a file's path, but that is known from where the memory came.
std::vector<ProcessEvent> KnownMappings::events_for_remap(const MappingChange& change,
                                                          ProcessEvent mapping) const {
  bool has_name = change.has_file == 0;
  if (const Mapping* source = of(change.pid).covering(change.source);
      !has_name && source != nullptr && maps_a_file(*source) && source->inode == change.inode) {
    mapping.name = names_.text(source->name);
    mapping.device = source->device;
    has_name = true;
  }
  std::vector<ProcessEvent> events;
  for (const Difference& difference : differences_from(mapping)) {
    // Linux 6.1 stores the upper part of a split mapping before it has set its offset.
    const Mapping* known = of(change.pid).covering(difference.start);
    if (known != nullptr && change.inode != 0 && known->inode == change.inode &&
        known->end >= difference.end)
      continue;
    events.push_back(has_name ? piece_of(mapping, difference)
                              : unmapping(change.pid, change.time, difference.start,
                                          difference.end - difference.start));
  }
  // A store that changes nothing only splits what is there, and the move may be yet to come.
  if (has_name && !events.empty() && change.vacated_length != 0)
    events.push_back(unmapping(change.pid, change.time, change.source, change.vacated_length));
  return events;
}

}  // namespace addrtop
