#include "run/binary_keeper.h"

#include <fmt/format.h>

#include "binary/build_id.h"
#include "binary/mapped_file.h"
#include "model/error.h"

namespace addrtop {
namespace {

std::optional<ElfFile> if_it_is(const WantedBinary& identity, rings::UniqueFd file) {
  auto elf = ElfFile::from(std::move(file));
  return elf && elf->has_id(identity.id) ? std::move(elf) : std::nullopt;
}

}  // namespace

std::optional<ElfFile> open_at_its_path(const WantedBinary& identity) {
  auto file = if_it_is(identity, open_regular_file(std::string(plain_path(identity.path))));
  return file && file->has_stamp(identity.stamp) ? std::move(file) : std::nullopt;
}

AtPath compare_with_path(const HeldBinary& binary) {
  const auto file = open_at_its_path({binary.identity.path, binary.identity.id});
  if (!file) return AtPath::none;
  return binary_cache::have_same_bytes(file->fd(), binary.file) ? AtPath::equal : AtPath::impostor;
}

std::optional<ElfFile> open_in_process(const WantedBinary& identity, u32 pid, u64 inode, u64 start,
                                       u64 end) {
  return if_it_is(identity, open_mapped_file(pid, identity.path, inode, start, end));
}

void for_each_debug_file(const HeldBinary& binary,
                         const std::function<void(const ElfFile&, const std::string& id)>& visit) {
  std::optional<ElfFile> debug_file;
  if (!binary.file.has_dwarf())
    debug_file = find_debug_file_in(binary.root, debug_file_for(binary.file, binary.identity));
  if (debug_file) visit(*debug_file, binary.identity.id);
  if (const auto wanted = shared_dwarf_for(debug_file ? *debug_file : binary.file)) {
    if (const auto shared = find_debug_file_in(binary.root, *wanted)) visit(*shared, wanted->id);
  }
}

void BinaryKeeper::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  Stage::on_process_event(event);
  if (event.kind == Kind::fork && event.pid != event.parent_pid)
    parents_[event.pid] = event.parent_pid;
  if (event.kind == Kind::exit && event.tid == event.pid) parents_.erase(event.pid);
  if (event.kind == Kind::mapping && event.inode != 0) consider(event);
}

void BinaryKeeper::consider(const ProcessEvent& mapping) {
  const WantedBinary identity{mapping.name, id_of(mapping), mapping.inode, stamp_in(mapping)};
  if (identity.id.empty() || seen_.contains(identity.cache_key().own_name)) return;
  if (!open_at_its_path(identity)) {
    u32 pid = mapping.pid;
    std::optional<ElfFile> file;
    for (int generation = 1;; ++generation) {
      file = open_in_process(identity, pid, mapping.inode, mapping.start,
                             mapping.start + mapping.length);
      if (file) break;
      const auto parent = parents_.find(pid);
      if (parent == parents_.end() || generation == generations_to_ask) return;
      pid = parent->second;
    }
    waiting_.push_back({identity, std::move(*file), open_root(pid)});
  }
  // Forgetting costs only another look at the files that are still in use.
  constexpr std::size_t most_seen = 8192;
  if (seen_.size() == most_seen) seen_.clear();
  seen_.insert(identity.cache_key().own_name);
}

void BinaryKeeper::on_checkpoint(const Checkpoint& checkpoint) {
  Stage::on_checkpoint(checkpoint);
  if (!copying_.valid() || copying_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    start_copying();
}

void BinaryKeeper::on_end(const Outcome& outcome) {
  Stage::on_end(outcome);
  start_copying();
  if (copying_.valid()) copying_.get();
}

void BinaryKeeper::start_copying() {
  if (copying_.valid()) copying_.get();
  if (waiting_.empty()) return;
  copying_ = std::async(std::launch::async, [this, jobs = std::exchange(waiting_, {})]() mutable {
    // Dropped here, so that a container's files are not held open until the next call.
    for (const HeldBinary& binary : std::exchange(jobs, {})) keep(binary);
  });
}

void BinaryKeeper::keep(const HeldBinary& binary) {
  using binary_cache::Part;
  const AtPath at_path = compare_with_path(binary);
  if (at_path == AtPath::equal) return;
  const auto store = [&](const ElfFile& file, const std::string& id, Part part) {
    const binary_cache::Key key = binary.identity.cache_key_for(id);
    const bool is_ambiguous = at_path == AtPath::impostor && id == binary.identity.id;
    const int error = binary_cache::store(file, is_ambiguous ? key.unshared() : key, part);
    if (error != 0) std::tie(failed_path_, failure_) = std::tie(binary.identity.path, error);
    return error == 0;
  };
  if (!store(binary.file, binary.identity.id, Part::binary)) return;
  ++kept_;
  for_each_debug_file(binary, [&store](const ElfFile& file, const std::string& id) {
    store(file, id, Part::debug_file);
  });
}

std::vector<Message> BinaryKeeper::remarks() const {
  std::vector<Message> remarks;
  if (kept_ != 0) {
    remarks.emplace_back(
        fmt::format("for their names, {} holds copies of binaries that are not at their paths on "
                    "this host ({})",
                    binary_cache::folder(), kept_));
  }
  if (failure_ != 0) {
    remarks.push_back(
        as_warning(fmt::format("cannot copy {} into '{}' ({}), so it has names only while its "
                               "process runs; XDG_CACHE_HOME chooses another place",
                               failed_path_, binary_cache::folder(), errno_text(failure_))));
  }
  return remarks;
}

}  // namespace addrtop
