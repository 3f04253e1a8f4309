#include "model/copied_code.h"

#include <sys/mman.h>

namespace addrtop {
namespace {

bool is_executable(const Mapping& mapping) { return (mapping.protection & PROT_EXEC) != 0; }

bool is_private_memory(const Mapping& mapping, const NamePool& names) {
  const std::string_view name = names.text(mapping.name);
  return name.starts_with("[anon") || name.starts_with("/anon_hugepage");
}

bool is_of_same_file(const Mapping* mapping, const Mapping& other) {
  return mapping != nullptr && mapping->inode == other.inode && mapping->device == other.device;
}

// The part of a file that belongs where `memory` is, if the mappings around it go on with that
// file.
std::optional<Mapping> original_of(const Mapping& memory, const AddressSpace& space,
                                   const std::optional<Mapping>& replaced) {
  // The last page of one segment may also be the first of the next.
  constexpr u64 largest_page = u64{64} << 10;
  const Mapping* before = space.covering(memory.start - 1);
  const Mapping* after = space.covering(memory.end);
  if (after == nullptr || after->inode == 0) return {};
  const bool was_replaced =
      replaced && replaced->start <= memory.start && memory.end <= replaced->end;
  for (const Mapping* code : {was_replaced ? &*replaced : nullptr, before, after}) {
    if (!is_of_same_file(code, *after) || !is_executable(*code)) continue;
    Mapping original = *code;
    original.file_offset += memory.start - code->start;
    original.start = memory.start;
    original.end = memory.end;
    const u64 end_in_file = original.file_offset + (memory.end - memory.start);
    const bool follows_on = original.file_offset == 0 || is_of_same_file(before, *after);
    if (follows_on && original.file_offset < end_in_file &&
        end_in_file - after->file_offset <= largest_page)
      return original;
  }
  return {};
}

}  // namespace

void map_over_code(AddressSpace& space, const Mapping& added, std::optional<Mapping>& replaced,
                   const NamePool& names) {
  const bool is_memory = is_private_memory(added, names);
  if (const Mapping* old = is_memory ? space.covering(added.start) : nullptr;
      old != nullptr && is_executable(*old) && old->inode != 0 && !is_private_memory(*old, names))
    replaced = *old;
  map_over(space, added);
  // A running process's mappings are told from the lowest, so a hole is closed by the next one.
  const Mapping* memory = is_memory ? &added : space.covering(added.start - 1);
  if (memory == nullptr || !is_executable(*memory) || !is_private_memory(*memory, names)) return;
  if (const auto original = original_of(*memory, space, replaced)) map_over(space, *original);
}

}  // namespace addrtop
