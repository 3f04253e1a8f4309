#pragma once

#include <optional>

#include "model/range_map.h"

namespace addrtop {

// What is left of a mapping after those that came later. Names are ids in the pool.
struct Mapping {
  u64 start = 0;
  u64 end = 0;
  u64 file_offset = 0;  // of `start`
  u64 device = 0;
  u64 inode = 0;
  u32 protection = 0;
  u32 map_flags = 0;
  u32 name = 0;
  std::optional<u32> build_id{};  // raw bytes
  u32 stamp = 0;                  // see stamp_in()

  bool operator==(const Mapping&) const = default;
};

using AddressSpace = RangeMap<Mapping>;

// Cuts the addresses from `start` up to `end` out of the mappings.
void unmap(AddressSpace& space, u64 start, u64 end);
// Adds a mapping. The kernel announces no munmap, so it replaces whatever it overlaps.
void map_over(AddressSpace& space, const Mapping& mapping);

// A number that processes are likely to have in common only if they are forks of one program: where
// their memory ends, which each exec chooses at random. Nothing for a space too small to be worth
// sharing.
std::optional<u64> family_of(const AddressSpace& space);
// Whether so few mappings of `space` are missing in `model` that it is best told as changes to
// that.
bool resembles(const AddressSpace& space, const AddressSpace& model);
// Returns an equal of `space` that shares memory with `model` wherever the two are the same.
AddressSpace rebuilt_on(const AddressSpace& model, const AddressSpace& space);

}  // namespace addrtop
