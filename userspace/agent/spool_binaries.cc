#include "agent/spool_binaries.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "binary/build_id.h"
#include "model/error.h"
#include "model/text.h"
#include "system/guarded_path.h"
#include "system/system_files.h"

namespace addrtop::agent {

SpoolBinaries::SpoolBinaries(SpoolFolder& spool, Notify log)
    : spool_(spool),
      log_(std::move(log)),
      bytes_(spool.figures().binary_bytes),
      folder_(spool.open_subfolder(binary_cache::beside_recordings, false)) {
  if (folder_) adopt_earlier_copies();
  drop_oldest(end_of_time, capacity());
  thread_ = std::thread([this] { serve(); });
}

SpoolBinaries::~SpoolBinaries() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void SpoolBinaries::adopt_earlier_copies() {
  for (const std::string& name : list_folder(path_of_descriptor(folder_))) {
    struct stat status {};
    if (::fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_uid != ::geteuid())
      continue;
    if (name.starts_with(binary_cache::partial_prefix)) ::unlinkat(folder_.get(), name.c_str(), 0);
    if (::fnmatch("+([0-9a-f])?(.debug)", name.c_str(), FNM_EXTMATCH) != 0) continue;
    copies_[name] = {static_cast<u64>(status.st_size), nanoseconds_of(status.st_mtim)};
    bytes_ += static_cast<u64>(status.st_size);
  }
}

bool SpoolBinaries::renew_file(const std::string& name) {
  const auto copy = copies_.find(name);
  if (copy == copies_.end()) return false;
  const u64 time = now(CLOCK_REALTIME);
  if (::utimensat(folder_.get(), name.c_str(), nullptr, AT_SYMLINK_NOFOLLOW) == 0) {
    copy->second.last_needed = time;
    return true;
  }
  bytes_ -= copy->second.size;
  copies_.erase(copy);
  return false;
}

bool SpoolBinaries::renew(const WantedBinary& identity) {
  const std::lock_guard lock(mutex_);
  const std::string name = identity.cache_key().own_name;
  const auto is_it = [&name](const Job& job) {
    return job.binary.identity.cache_key().own_name == name;
  };
  if (std::ranges::any_of(jobs_, is_it)) return true;
  // A copy from an earlier run is added once more, which finds its debug files.
  const auto files = files_.find(name);
  if (files == files_.end()) return false;
  for (const std::string& debug_file : std::span(files->second).subspan(1)) renew_file(debug_file);
  return renew_file(files->second.front());
}

bool SpoolBinaries::add(HeldBinary binary, bool is_at_its_path) {
  constexpr std::size_t most_waiting = 256;
  const std::lock_guard lock(mutex_);
  if (jobs_.size() == most_waiting) return false;
  jobs_.push_back({std::move(binary), is_at_its_path});
  has_work_.notify_one();
  return true;
}

void SpoolBinaries::serve() {
  std::unique_lock lock(mutex_);
  while (!is_ending_ || !jobs_.empty()) {
    if (jobs_.empty()) {
      // No recording that could need these is left.
      const u64 time = now(CLOCK_REALTIME);
      const u64 age = spool_.settings().age;
      drop_oldest(time - std::min(time, age + age / 4 + 2 * lease), 0);
      has_work_.wait_for(lock, std::chrono::minutes(1));
      continue;
    }
    // The job stays in the queue meanwhile, so that nobody adds it again.
    const Job& job = jobs_.front();
    lock.unlock();
    keep(job);
    lock.lock();
    jobs_.pop_front();
  }
}

void SpoolBinaries::keep(const Job& job) {
  constexpr std::size_t most_known = 4096;
  const binary_cache::Key key = job.binary.identity.cache_key();
  const AtPath at_path = job.is_at_its_path ? AtPath::equal : compare_with_path(job.binary);
  // Only this thread changes the folder's descriptor.
  const std::string name = at_path == AtPath::impostor
                               ? key.own_name
                               : binary_cache::name_in(folder_, job.binary.file, key);
  const bool is_urgent = at_path != AtPath::equal;
  int error = store(job.binary.file, name, is_urgent);
  if (error == 0) {
    std::vector<std::string> files{name};
    // The host's own debug files are large, and its package manager can bring them back.
    if (is_urgent) {
      for_each_debug_file(job.binary, [&](const ElfFile& file, const std::string& id) {
        files.push_back(binary_cache::debug_name(id == job.binary.identity.id ? name : to_hex(id)));
        error = std::max(error, store(file, files.back(), true));
      });
    }
    const std::lock_guard lock(mutex_);
    if (files_.size() == most_known) files_.clear();
    files_[key.own_name] = std::move(files);
  }
  if (error == 0 || !is_urgent) return;
  ++spool_.figures().unkept_binaries;
  if (!warnings_.is_due(now())) return;
  warnings_ = Cadence(3600 * ns_per_second);
  log_(as_warning(fmt::format("cannot keep {} in the spool ({}), so recordings may lack its names",
                              printable(job.binary.identity.path),
                              error == EFBIG
                                  ? "binaries may fill only half of --spool-size; raise that"
                                  : errno_text(error))));
}

int SpoolBinaries::store(const ElfFile& file, const std::string& name, bool is_urgent) {
  struct stat status {};
  if (::fstat(file.fd(), &status) != 0) return errno;
  const auto size = static_cast<u64>(status.st_size);
  {
    const std::lock_guard lock(mutex_);
    if (renew_file(name)) return 0;
    if (!reserve(size, is_urgent)) return EFBIG;
    // Opened anew each time, since someone may have removed it to free the disk.
    folder_ = spool_.open_subfolder(binary_cache::beside_recordings, true);
  }
  spool_.make_room();
  // On a disk that is nearly full, the recordings come first.
  struct statvfs disk {};
  int error = 0;
  if (!folder_) {
    error = EACCES;
  } else if (::fstatvfs(folder_.get(), &disk) == 0 && disk.f_blocks != 0 &&
             disk.f_bavail * disk.f_frsize < 2 * size) {
    error = ENOSPC;
  } else {
    error = binary_cache::copy(file, size, path_of_descriptor(folder_), name);
  }
  const std::lock_guard lock(mutex_);
  if (error == 0) {
    copies_[name] = {size, now(CLOCK_REALTIME)};
  } else {
    bytes_ -= size;
  }
  return error;
}

// A binary that is still at its path is copied only in case it will be replaced, and so displaces
// nothing. No copy displaces one in use, or the two would take turns for ever.
bool SpoolBinaries::reserve(u64 size, bool is_urgent) {
  const u64 limit = is_urgent ? capacity() : capacity() / 2;
  if (size > limit) return false;
  if (is_urgent) drop_oldest(now(CLOCK_REALTIME) - 2 * lease, limit - size);
  if (bytes_ + size > limit) return false;
  bytes_ += size;
  return true;
}

void SpoolBinaries::drop_oldest(u64 needed_before, u64 bytes_to_leave) {
  while (!copies_.empty() && bytes_ > bytes_to_leave) {
    const auto oldest = std::ranges::min_element(
        copies_, {}, [](const auto& entry) { return entry.second.last_needed; });
    if (oldest->second.last_needed >= needed_before) return;
    ::unlinkat(folder_.get(), oldest->first.c_str(), 0);
    bytes_ -= oldest->second.size;
    copies_.erase(oldest);
  }
}

}  // namespace addrtop::agent
