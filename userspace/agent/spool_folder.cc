#include "agent/spool_folder.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <fnmatch.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "model/error.h"
#include "sources/source.h"
#include "system/guarded_path.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

constexpr u64 largest_spool_file = u64{64} << 20;
constexpr u64 room_to_resume = u64{1} << 20;
constexpr std::string_view flight_suffix = "-flight.data";

// They sort by time.
std::string spool_name(u64 wall_time, std::string_view source, bool is_flight) {
  const auto seconds = static_cast<std::time_t>(wall_time / ns_per_second);
  std::tm parts{};
  std::array<char, 32> stamp{};
  static_cast<void>(
      std::strftime(stamp.data(), stamp.size(), "%Y%m%dT%H%M%S", ::gmtime_r(&seconds, &parts)));
  return fmt::format("addrtop-{}.{:06}Z-{}{}", stamp.data(), wall_time % ns_per_second / 1000,
                     source, is_flight ? flight_suffix : ".data");
}

// A copy that someone has renamed to keep it is no longer ours.
bool is_spool_name(const std::string& name) {
  static const std::string pattern = fmt::format(
      "addrtop-+([0-9])T+([0-9]).+([0-9])Z-@({})?(-flight).data", fmt::join(source_names(), "|"));
  return ::fnmatch(pattern.c_str(), name.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

SpoolFolder::SpoolFolder(const SpoolSettings& settings, const std::optional<Account>& owner,
                         std::size_t sources, SpoolFigures& figures, Notify log)
    : settings_(settings),
      figures_(figures),
      log_(std::move(log)),
      file_size_(std::min(settings.size / 8 / sources, largest_spool_file)) {
  std::string& path = settings_.folder;
  // With a slash or a dot at its end, a link would be followed.
  while (path.size() > 1 && (path.ends_with('/') || path.ends_with("/."))) path.pop_back();
  const auto cannot_use = [&path](const std::string& cause) {
    return failure(fmt::format("cannot use {} as the spool: {}", path, cause),
                   "give --spool a folder of its own, whose parent exists");
  };
  FilePlace place;
  try {
    place = find_guarded_place(path);
  } catch (const std::system_error& error) {
    throw cannot_use(error.code().message());
  }
  const bool is_new = ::mkdirat(place.folder.get(), place.name.c_str(), S_IRWXU) == 0;
  if (!is_new && errno != EEXIST) throw cannot_use(errno_text(errno));
  folder_ = rings::UniqueFd(::openat(place.folder.get(), place.name.c_str(),
                                     O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!folder_)
    throw cannot_use(errno == ENOTDIR ? "it is a file or a symbolic link" : errno_text(errno));
  if (is_new && (::fchmod(folder_.get(), S_IRWXU) != 0 ||
                 (owner && ::fchown(folder_.get(), owner->uid, owner->gid) != 0)))
    throw cannot_use(errno_text(errno));
  if (::flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw cannot_use("another agent writes to it");
}

void SpoolFolder::check_access() const {
  if (::faccessat(folder_.get(), ".", W_OK | X_OK, AT_EACCESS) == 0) return;
  throw failure(
      fmt::format("cannot write to the spool {}: {}", settings_.folder, errno_text(errno)),
      "give the folder to the agent's user, or name a new one, which it creates");
}

SpoolFolder::File SpoolFolder::create(std::string_view source, bool is_flight, u64 size) {
  const std::lock_guard lock(mutex_);
  prune(size);
  File file{spool_name(now(CLOCK_REALTIME), source, is_flight), {}};
  file.fd = rings::checked_fd(::openat(folder_.get(), file.name.c_str(),
                                       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR),
                              "open");
  ::fchmod(file.fd.get(), S_IRUSR | S_IWUSR);  // whatever the umask
  open_.insert(file.name);
  return file;
}

void SpoolFolder::close(const File& file, bool holds_anything) {
  const std::lock_guard lock(mutex_);
  open_.erase(file.name);
  if (!holds_anything) ::unlinkat(folder_.get(), file.name.c_str(), 0);
  prune(0);
}

void SpoolFolder::maintain() {
  const std::lock_guard lock(mutex_);
  if (prunings_.is_due(now())) prune(0);
}

void SpoolFolder::make_room() {
  const std::lock_guard lock(mutex_);
  prune(0);
}

rings::UniqueFd SpoolFolder::open_subfolder(const char* name, bool creates) const {
  const bool is_new = creates && ::mkdirat(folder_.get(), name, S_IRWXU) == 0;
  rings::UniqueFd inner(
      ::openat(folder_.get(), name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat status {};
  if (!inner || ::fstat(inner.get(), &status) != 0 || status.st_uid != ::geteuid()) return {};
  if (is_new) ::fchmod(inner.get(), S_IRWXU);  // whatever the umask
  return inner;
}

void SpoolFolder::prune(u64 wanted) {
  const u64 room = settings_.size - std::min<u64>(settings_.size, figures_.binary_bytes);
  struct Closed {
    std::string name;
    u64 size;
    bool is_too_old;
  };
  std::vector<Closed> closed;
  u64 bytes = 0;
  u64 files = 0;
  u64 flight_bytes = 0;
  const uid_t user = ::geteuid();
  for (std::string& name : list_folder(fmt::format("/proc/self/fd/{}", folder_.get()))) {
    struct stat status {};
    if (!is_spool_name(name) ||
        ::fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode) || status.st_uid != user)
      continue;
    const auto size = static_cast<u64>(status.st_size);
    bytes += size;
    ++files;
    if (open_.contains(name)) {
      wanted += file_size_ - std::min(file_size_, size);
      continue;
    }
    if (name.ends_with(flight_suffix)) flight_bytes += size;
    const u64 written = nanoseconds_of(status.st_mtim);
    closed.push_back({std::move(name), size, written + settings_.age < now(CLOCK_REALTIME)});
  }
  for (const auto& [name, size, is_too_old] : closed) {
    // The stream of ordinary recordings must not wash away the few that caught something.
    const bool is_flight = name.ends_with(flight_suffix);
    const bool is_spared = is_flight && flight_bytes <= room / 2;
    if (!is_too_old && (is_spared || bytes + wanted <= room)) continue;
    if (::unlinkat(folder_.get(), name.c_str(), 0) != 0) continue;
    bytes -= size;
    --files;
    if (is_flight) flight_bytes -= size;
  }
  figures_.bytes = bytes;
  figures_.files = files;
}

bool SpoolFolder::may_write() {
  if (figures_.is_writable) return true;
  const std::lock_guard lock(mutex_);
  struct statvfs disk {};
  return attempts_.is_due(now()) &&
         (::fstatvfs(folder_.get(), &disk) != 0 || disk.f_blocks == 0 ||
          disk.f_bavail * disk.f_frsize >=
              std::min<u64>(room_to_resume, disk.f_blocks * disk.f_frsize / 4));
}

void SpoolFolder::note_failure(const std::system_error& error) {
  ++figures_.errors;
  if (!figures_.is_writable.exchange(false)) return;
  log_(
      as_warning(fmt::format("cannot write to {}: {}; monitoring goes on, and recording resumes "
                             "when it can",
                             settings_.folder, error.code().message())));
}

void SpoolFolder::note_success() {
  if (!figures_.is_writable.exchange(true)) log_("writing to " + settings_.folder + " again");
}

}  // namespace addrtop::agent
