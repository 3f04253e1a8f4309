#include "model/address_space.h"

namespace addrtop {
namespace {

void split_mapping_at(AddressSpace& space, u64 address) {
  const Mapping* across = space.covering(address);
  if (across == nullptr || across->start == address) return;
  Mapping lower = *across;
  Mapping upper = *across;
  lower.end = upper.start = address;
  upper.file_offset += address - lower.start;
  space.put(lower);
  space.put(upper);
}

}  // namespace

void unmap(AddressSpace& space, u64 start, u64 end) {
  if (start >= end) return;
  split_mapping_at(space, start);
  split_mapping_at(space, end);
  space.erase(start, end - 1);
}

void map_over(AddressSpace& space, const Mapping& mapping) {
  if (mapping.start >= mapping.end) return;
  const Mapping* last = space.at_or_before(mapping.end - 1);
  const bool overlaps = last != nullptr && last->end > mapping.start;
  if (overlaps && (last->start != mapping.start || last->end > mapping.end))
    unmap(space, mapping.start, mapping.end);
  space.put(mapping);
}

std::optional<u64> family_of(const AddressSpace& space) {
  constexpr std::size_t least_shared = 128;
  constexpr u64 highest_user_address = ~u64{0} >> 1;
  const Mapping* top = space.at_or_before(highest_user_address);
  return space.size() < least_shared || top == nullptr ? std::nullopt : std::optional(top->end);
}

bool resembles(const AddressSpace& space, const AddressSpace& model) {
  std::size_t missing = 0;
  space.for_each_not_in(model, [&missing](const Mapping& /*mapping*/) { ++missing; });
  return missing <= space.size() / 4;
}

AddressSpace rebuilt_on(const AddressSpace& model, const AddressSpace& space) {
  AddressSpace rebuilt = model;
  model.for_each_not_in(space,
                        [&](const Mapping& extra) { rebuilt.erase(extra.start, extra.start); });
  space.for_each_not_in(model, [&](const Mapping& own) { rebuilt.put(own); });
  return rebuilt;
}

}  // namespace addrtop
