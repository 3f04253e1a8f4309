#include "run/binary_keeper.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include "binary/build_id.h"
#include "binary/mapped_file.h"
#include "binary/split_files.h"
#include "model/error.h"
#include "model/text.h"
#include "model/units.h"

namespace addrtop {
namespace {

std::optional<ElfFile> if_it_is(const WantedBinary& identity, rings::UniqueFd file) {
  auto elf = ElfFile::from(std::move(file));
  return elf && elf->has_id(identity.id) ? std::move(elf) : std::nullopt;
}

// Packages and images store whole seconds, while a file that was built here has a finer time.
bool is_from_package(const ElfFile& file, std::string_view path) {
  struct stat status {};
  return starts_with_any(path, {"/usr/", "/lib", "/bin/", "/sbin/", "/snap/", "/nix/store/"}) &&
         !starts_with_any(path, {"/usr/local/", "/usr/src/"}) && ::fstat(file.fd(), &status) == 0 &&
         status.st_mtim.tv_nsec == 0;
}

// Whether the error says that this user has no cache at all, as service accounts do.
bool tells_of_no_cache(int error) {
  return error == ENOENT || error == EACCES || error == EPERM || error == EROFS;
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
  if (auto at_its_path = open_at_its_path(identity)) {
    if (expects_rebuilds_ && !is_from_package(*at_its_path, identity.path))
      waiting_.push_back({{identity, std::move(*at_its_path), {}}, mapping.pid, true});
  } else {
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
    waiting_.push_back({{identity, std::move(*file), open_root(pid)}, pid, false});
  }
  // Forgetting costs only another look at the files that are still in use.
  constexpr std::size_t most_seen = 8192;
  if (seen_.size() == most_seen) seen_.clear();
  seen_.insert(identity.cache_key().own_name);
}

void BinaryKeeper::on_checkpoint(const Checkpoint& checkpoint) {
  Stage::on_checkpoint(checkpoint);
  constexpr std::size_t most_held_open = 64;
  if (waiting_.size() < most_held_open && std::ranges::all_of(waiting_, &Job::is_at_its_path))
    return;
  if (!copying_.valid() || copying_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    start_copying();
}

void BinaryKeeper::on_end(const Outcome& outcome) {
  Stage::on_end(outcome);
  if (copying_.valid()) copying_.get();
  keep_all(std::exchange(waiting_, {}));
}

void BinaryKeeper::start_copying() {
  if (copying_.valid()) copying_.get();
  // The jobs are dropped in the thread, so that a container's files are not held open for longer.
  copying_ = std::async(std::launch::async, [this, jobs = std::exchange(waiting_, {})]() mutable {
    keep_all(std::exchange(jobs, {}));
  });
}

void BinaryKeeper::keep_all(std::vector<Job> jobs) {
  if (jobs.empty()) return;
  binary_cache::Filler cache;
  // One run of a whole host, or of a test suite, must neither push all else out of the cache nor
  // fill the disk.
  if (!most_precaution_bytes_)
    most_precaution_bytes_ = std::min(u64{2} << 30, cache.free_space().value_or(~u64{0}) / 4);
  for (Job& job : jobs) keep(job, cache);
}

void BinaryKeeper::keep(Job& job, binary_cache::Filler& cache) {
  using binary_cache::Part;
  HeldBinary& binary = job.binary;
  const WantedBinary& identity = binary.identity;
  if (!job.is_at_its_path) {
    const AtPath at_path = compare_with_path(binary);
    if (at_path == AtPath::equal) return;
    job.has_impostor = at_path == AtPath::impostor;
  }
  if (!store({binary.file, identity, Part::binary, job.pid}, job, cache)) return;
  if (job.is_at_its_path) {
    binary.root = open_root(static_cast<u32>(::getpid()));
  } else {
    ++kept_;
  }
  const FileWitness of_split_files([&](const FoundFile& found) { store(found, job, cache); });
  find_split_files(binary.file, identity.path, job.pid);
  for_each_debug_file(binary, [&](const ElfFile& file, const std::string& id) {
    store({file, identity.with_id(id), Part::debug_file, job.pid}, job, cache);
    find_split_files(file, identity.path, job.pid);
  });
}

bool BinaryKeeper::store(const FoundFile& found, const Job& job, binary_cache::Filler& cache) {
  const std::string& path = job.binary.identity.path;
  const u64 size = job.is_at_its_path ? found.file.size() : 0;
  if (size > most_precaution_bytes_.value() - precaution_bytes_) {
    if (!failure_) {
      failure_ = fmt::format(
          "this run may keep only {} of binaries, so a rebuild of {} would take its names; "
          "'addrtop export --format archive' keeps them",
          format_size(*most_precaution_bytes_), path);
    }
    return false;
  }
  precaution_bytes_ += size;
  const binary_cache::Key key = found.identity.cache_key();
  const bool is_ambiguous = job.has_impostor && found.identity.id == job.binary.identity.id;
  const int error = cache.store(found.file, is_ambiguous ? key.unshared() : key, found.part);
  if (error == 0) return true;
  const auto tell = [&](std::string_view effect) {
    return fmt::format("cannot copy {} into '{}' ({}), so {}; XDG_CACHE_HOME chooses another place",
                       path, binary_cache::folder(), errno_text(error), effect);
  };
  if (!job.is_at_its_path) {
    failure_ = as_warning(tell("it has names only while its process runs"));
  } else if (!failure_ && error == ESTALE) {
    failure_ =
        as_warning(path + " was overwritten during the run, so its earlier build has no names");
  } else if (!failure_ && !tells_of_no_cache(error)) {
    failure_ = tell("a rebuild would take its names");
  }
  return false;
}

std::vector<Message> BinaryKeeper::remarks() const {
  std::vector<Message> remarks;
  if (kept_ != 0) {
    remarks.emplace_back(
        fmt::format("for their names, {} holds copies of binaries that are not at their paths on "
                    "this host ({})",
                    binary_cache::folder(), kept_));
  }
  if (failure_) remarks.push_back(*failure_);
  return remarks;
}

}  // namespace addrtop
