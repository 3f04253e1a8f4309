#include "agent/binary_finder.h"

#include <sys/mman.h>

#include "agent/relatives.h"

namespace addrtop::agent {

void BinaryFinder::on_samples(SampleBatch batch) {
  const Sample* previous = nullptr;
  for (const Sample* sample : batch) {
    if (previous == nullptr || previous->pid != sample->pid) {
      const u64 life = roster_.life_of(sample->pid);
      if (std::exchange(lives_[sample->pid], life) != life) look_at(sample->pid);
    }
    previous = sample;
  }
}

void BinaryFinder::on_process_event(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::mapping && event.inode != 0 &&
      (event.protection & PROT_EXEC) != 0)
    lives_.erase(event.pid);
}

void BinaryFinder::on_checkpoint(const Checkpoint& /*checkpoint*/) {
  constexpr std::size_t most_remembered = 8192;
  if (!renewals_.is_due(now()) && lives_.size() + ids_.size() < most_remembered) return;
  lives_.clear();
  ids_.clear();
  last_complete_ = {};
}

void BinaryFinder::look_at(u32 pid) {
  const ProcessTable& table = roster_.table();
  bool has_all = true;
  table.mappings(pid).for_each_not_in(last_complete_, [&](const Mapping& mapping) {
    if (!mapping.build_id || mapping.inode == 0 || (mapping.protection & PROT_EXEC) == 0) return;
    const WantedBinary identity = WantedBinary::of(mapping, table.names());
    std::string name = identity.cache_key().own_name;
    if (ids_.contains(name)) return;
    if (binaries_.renew(identity) || hand_over(identity, pid, mapping)) {
      ids_.insert(std::move(name));
    } else {
      has_all = false;
    }
  });
  if (has_all) last_complete_ = table.mappings(pid);
}

bool BinaryFinder::hand_over(const WantedBinary& identity, u32 pid, const Mapping& mapping) {
  std::optional<ElfFile> file = open_at_its_path(identity);
  const bool is_at_its_path = file.has_value();
  const u32 relative = living_relative_of(pid, roster_);
  if (!file) file = open_in_process(identity, relative, mapping.inode, mapping.start, mapping.end);
  if (!file) return false;
  if (binaries_.add({identity, std::move(*file), open_root(relative)}, is_at_its_path)) return true;
  lives_.erase(pid);
  return false;
}

}  // namespace addrtop::agent
