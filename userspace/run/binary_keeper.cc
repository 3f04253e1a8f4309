#include "run/binary_keeper.h"

#include <fmt/format.h>

#include "binary/binary_cache.h"
#include "binary/build_id.h"
#include "binary/mapped_file.h"
#include "model/error.h"

namespace addrtop {

void BinaryKeeper::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  Stage::on_process_event(event);
  if (event.kind == Kind::fork && event.pid != event.parent_pid)
    parents_[event.pid] = event.parent_pid;
  if (event.kind == Kind::exit && event.tid == event.pid) parents_.erase(event.pid);
  if (event.kind == Kind::mapping && event.inode != 0) consider(event);
}

void BinaryKeeper::consider(const ProcessEvent& mapping) {
  WantedBinary identity{mapping.name, id_of(mapping)};
  if (identity.id.empty() || seen_.contains({identity.path, identity.id})) return;
  const auto if_it = [&identity](rings::UniqueFd file) {
    auto elf = ElfFile::from(std::move(file));
    return elf && elf->has_id(identity.id) ? std::move(elf) : std::nullopt;
  };
  if (!if_it(open_regular_file(std::string(plain_path(mapping.name))))) {
    u32 pid = mapping.pid;
    std::optional<ElfFile> file;
    for (int generation = 1;; ++generation) {
      file = if_it(open_mapped_file(pid, mapping.name, mapping.inode, mapping.start,
                                    mapping.start + mapping.length));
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
  seen_.emplace(std::move(identity.path), std::move(identity.id));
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
    for (const Job& job : std::exchange(jobs, {})) keep(job);
  });
}

void BinaryKeeper::keep(const Job& job) {
  using binary_cache::Part;
  const auto store = [&](const ElfFile& file, const std::string& id, Part part) {
    const int error = binary_cache::store(file, id, part);
    if (error != 0) std::tie(failed_path_, failure_) = std::tie(job.identity.path, error);
    return error == 0;
  };
  if (!store(job.file, job.identity.id, Part::binary)) return;
  ++kept_;
  std::optional<ElfFile> debug_file;
  if (!job.file.has_dwarf())
    debug_file = find_debug_file_in(job.root, debug_file_for(job.file, job.identity));
  if (debug_file) store(*debug_file, job.identity.id, Part::debug_file);
  if (const auto wanted = shared_dwarf_for(debug_file ? *debug_file : job.file)) {
    if (const auto shared = find_debug_file_in(job.root, *wanted))
      store(*shared, wanted->id, Part::debug_file);
  }
}

std::vector<std::string> BinaryKeeper::remarks() const {
  std::vector<std::string> remarks;
  if (kept_ != 0) {
    remarks.push_back(
        fmt::format("for their names, {} holds copies of binaries that are not at their paths on "
                    "this host ({})",
                    binary_cache::folder(), kept_));
  }
  if (failure_ != 0) {
    remarks.push_back(
        fmt::format("warning: cannot copy {} into '{}' ({}), so it has names only while its "
                    "process runs; XDG_CACHE_HOME chooses another place",
                    failed_path_, binary_cache::folder(), errno_text(failure_)));
  }
  return remarks;
}

}  // namespace addrtop
