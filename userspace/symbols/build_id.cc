#include "symbols/build_id.h"

#include <fmt/format.h>

#include "model/clock.h"
#include "symbols/elf_file.h"
#include "symbols/mapped_file.h"

namespace addrtop {

std::string stamp_of(const struct stat& status) {
  return fmt::format("addrtop-stamp:{:x}-{:x}-{:x}", status.st_ino, status.st_size,
                     nanoseconds_of(status.st_ctim));
}

std::string BuildIds::of(const ProcessEvent& mapping, u32 through, u64 wall_time) {
  constexpr std::size_t most_known = 8192;
  auto file = open_mapped_file(through, mapping.name, mapping.inode, mapping.start,
                               mapping.start + mapping.length);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return {};
  // Deleting a file counts as a change to it. A time in the future comes from another clock.
  const u64 changed = nanoseconds_of(status.st_nlink == 0 ? status.st_mtim : status.st_ctim);
  if (changed > wall_time && changed <= now(CLOCK_REALTIME)) return {};

  if (known_.size() == most_known) known_.clear();
  const auto [entry, is_new] = known_.try_emplace({status.st_dev, stamp_of(status)});
  if (is_new) {
    if (const auto elf = ElfFile::from(std::move(file))) entry->second = elf->id();
  }
  return entry->second;
}

}  // namespace addrtop
