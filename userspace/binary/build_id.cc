#include "binary/build_id.h"

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "bpf/table.h"
#include "model/clock.h"

namespace addrtop {
namespace {

constexpr std::string_view stamp_prefix = "stamp:";

std::string as_stamp(u64 number) {
  return std::string(stamp_prefix).append(reinterpret_cast<const char*>(&number), sizeof number);
}

u64 stamp_number_of(const struct stat& status) {
  return at_mix(at_mix(at_mix(0, status.st_ino), static_cast<u64>(status.st_size)),
                nanoseconds_of(status.st_ctim));
}

// `id` is empty for a file that is no ELF file.
void set_id(ProcessEvent& mapping, const std::string& id, const struct stat& status) {
  if (!is_stamp(id)) mapping.build_id = id;
  const u64 number = id.empty() ? 0 : stamp_number_of(status);
  mapping.parent_pid = static_cast<u32>(number >> 32);
  mapping.parent_tid = static_cast<u32>(number);
}

}  // namespace

std::string stamp_of(const struct stat& status) { return as_stamp(stamp_number_of(status)); }

u32 short_stamp_of(const struct stat& status) { return static_cast<u32>(stamp_number_of(status)); }

bool is_stamp(std::string_view id) {
  return id.size() == stamp_prefix.size() + sizeof(u64) && id.starts_with(stamp_prefix);
}

std::string id_of(const ProcessEvent& mapping) {
  const u64 stamp = u64{mapping.parent_pid} << 32 | mapping.parent_tid;
  return stamp != 0 && mapping.build_id.empty() ? as_stamp(stamp) : mapping.build_id;
}

bool BuildIds::identify(ProcessEvent& mapping, u32 through, u64 wall_time) {
  constexpr std::size_t most_known = 8192;
  auto file = open_mapped_file(through, mapping.name, mapping.inode, mapping.start,
                               mapping.start + mapping.length);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return false;
  // Deleting a file counts as a change to it. A time in the future comes from another clock.
  const u64 changed = nanoseconds_of(status.st_nlink == 0 ? status.st_mtim : status.st_ctim);
  if (changed > wall_time && changed <= now(CLOCK_REALTIME)) return true;

  if (known_.size() == most_known) known_.clear();
  const auto [entry, is_new] = known_.try_emplace({status.st_dev, stamp_of(status)});
  if (is_new) {
    if (const auto elf = ElfFile::from(std::move(file))) entry->second = elf->id();
  }
  set_id(mapping, entry->second, status);
  return true;
}

}  // namespace addrtop
