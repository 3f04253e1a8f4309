#include "formats/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <filesystem>

#include "formats/job_folder.h"
#include "model/integers.h"
#include "system/guarded_path.h"

namespace addrtop {
namespace {

constexpr mode_t private_mode = S_IRUSR | S_IWUSR;

Error cannot_create(const std::string& path, int error) {
  std::string fix = "give -o a path in a folder that exists and that you may write to";
  if (error == ENOSPC || error == EDQUOT) fix = "make room, or give -o another place";
  if (error == EMFILE) fix = "raise the limit with ulimit -n";
  return failure(fmt::format("cannot create {}: {}", path, errno_text(error)), fix);
}

Error in_the_way(const std::string& path, mode_t mode) {
  if (is_job_folder(path)) {
    return failure(path + " is in the way, and holds the ranks of a job",
                   "give -o another name, or move that folder");
  }
  return failure(fmt::format("{} is in the way, and is {}", path,
                             S_ISDIR(mode) ? "a directory" : "not a file"),
                 "give -o the name of a file");
}

bool is_one_file(const rings::UniqueFd& folder, const std::string& one, const std::string& other) {
  struct stat first {};
  struct stat second {};
  return ::fstatat(folder.get(), one.c_str(), &first, AT_SYMLINK_NOFOLLOW) == 0 &&
         ::fstatat(folder.get(), other.c_str(), &second, AT_SYMLINK_NOFOLLOW) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

std::string choose_interim_name(const std::string& path) {
  u64 random = 0;
  // Without the flag it waits for entropy after a boot, and a signal then costs the file.
  if (::getrandom(&random, sizeof random, GRND_INSECURE) < 0) throw cannot_create(path, errno);
  return fmt::format(".addrtop-{:016x}", random);
}

// Asked beforehand, since the renaming comes only after the command has started. Returns whether
// there is such a file.
bool check_renaming(const rings::UniqueFd& folder, const std::string& name, const std::string& path,
                    bool may_be_folder = false) {
  struct statx file {};
  struct stat above {};
  if (::statx(folder.get(), name.c_str(), AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_UID, &file) !=
          0 ||
      ::fstat(folder.get(), &above) != 0) {
    if (errno == ENOENT) return false;
    throw cannot_create(path, errno);
  }
  if (S_ISDIR(file.stx_mode) && may_be_folder) return false;
  if (!S_ISREG(file.stx_mode) && !S_ISLNK(file.stx_mode)) throw in_the_way(path, file.stx_mode);
  const uid_t user = ::geteuid();
  const bool is_guarded =
      (above.st_mode & S_ISVTX) != 0 && user != 0 && user != file.stx_uid && user != above.st_uid;
  if (is_guarded || (file.stx_attributes &
                     (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND | STATX_ATTR_MOUNT_ROOT)) != 0) {
    throw failure(path + " cannot be replaced: it is another user's, immutable or a mount point",
                  "give -o another name");
  }
  return true;
}

}  // namespace

bool is_standard_output(const std::string& path) { return path == "-" || path == "/dev/stdout"; }

OutputFile::OutputFile(std::string path, JobPlace job, std::string_view extension)
    : path_(std::move(path)), job_(std::move(job)) {
  if (path_.empty()) throw usage_error("the output's name is empty", "give -o a file name");
  if (job_.rank) choose_place_of_rank(extension);
  try {
    if (is_standard_output(path_)) {
      fd_ = rings::checked_fd(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "dup");
    } else {
      FilePlace place = find_guarded_place(path_);
      folder_ = std::move(place.folder);
      name_ = std::move(place.name);
      if (!open_stream()) create_unpublished();
    }
  } catch (const std::system_error& error) {
    throw cannot_create(path_, error.code().value());
  }
  if (::isatty(fd()) != 0) {
    throw usage_error("a recording is binary, and the output is a terminal",
                      "give -o a file, or use 'addrtop trace' to see samples");
  }
}

OutputFile::~OutputFile() {
  if (!interim_name_.empty()) ::unlinkat(folder_.get(), interim_name_.c_str(), 0);
}

void OutputFile::choose_place_of_rank(std::string_view extension) {
  if (is_standard_output(path_)) {
    struct stat status {};
    if (job_.ranks == 1U || (::fstat(STDOUT_FILENO, &status) == 0 && S_ISREG(status.st_mode)))
      return;
    throw usage_error("the recordings of a job's ranks would mix on standard output",
                      "give -o the name of a folder, in which each rank gets its own file");
  }
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();
  name_in_job_folder_ = rank_file_name(job_.rank.value(), extension);
  if (std::error_code missing; std::filesystem::is_directory(path_, missing))
    path_ = std::filesystem::path(path_) / std::exchange(name_in_job_folder_, {});
}

// All ranks do this at once. One that comes late cannot rename the new folder by mistake, since
// NAME.old is a file by then, and a folder cannot replace that.
void OutputFile::move_into_job_folder() {
  const std::string old_name = name_ + ".old";
  if (struct stat status{};
      ::fstatat(folder_.get(), name_.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      !S_ISDIR(status.st_mode)) {
    if (::renameat(folder_.get(), name_.c_str(), folder_.get(), old_name.c_str()) != 0 &&
        errno != ENOENT && errno != ENOTDIR)
      throw cannot_create(path_ + ".old", errno);
    if (is_one_file(folder_, name_, old_name)) ::unlinkat(folder_.get(), name_.c_str(), 0);
  }
  if (::mkdirat(folder_.get(), name_.c_str(), S_IRWXU) != 0 && errno != EEXIST)
    throw cannot_create(path_, errno);
  rings::UniqueFd job_folder(
      ::openat(folder_.get(), name_.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!job_folder || ::renameat(folder_.get(), interim_name_.c_str(), job_folder.get(),
                                interim_name_.c_str()) != 0)
    throw cannot_create(path_, errno);
  folder_ = std::move(job_folder);
  name_ = std::exchange(name_in_job_folder_, {});
  path_ += "/" + name_;
}

bool OutputFile::open_stream() {
  const bool is_exposed = is_open_to_strangers(folder_);
  // A link is followed only if it is the system's, such as /dev/fd/3. Any other is replaced.
  const bool is_systems =
      is_in_procfs(folder_) ||
      (!is_exposed &&
       std::filesystem::path(path_).lexically_normal().native().starts_with("/dev/"));
  const rings::UniqueFd found(
      ::openat(folder_.get(), name_.c_str(), O_PATH | O_CLOEXEC | (is_systems ? 0 : O_NOFOLLOW)));
  struct stat status {};
  if (!found || ::fstat(found.get(), &status) != 0) {
    if (errno == ENOENT) return false;
    throw cannot_create(path_, errno);
  }
  if (!S_ISCHR(status.st_mode) && !S_ISFIFO(status.st_mode)) {
    struct stat link {};
    if (is_systems && ::fstatat(folder_.get(), name_.c_str(), &link, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISLNK(link.st_mode)) {
      throw failure(path_ + " leads to neither a pipe nor a device",
                    "give -o the file's own name, or - for standard output");
    }
    return false;
  }
  const bool may_be_swapped = is_exposed && !is_systems;
  if (may_be_swapped && (is_stranger(status.st_uid) || status.st_nlink > 1)) {
    throw failure(path_ + " is a FIFO or a device that another user may have planted",
                  "give -o another name; if you do mean it, redirect '-o -' there");
  }
  const std::string way = may_be_swapped ? path_of_descriptor(found) : name_;
  fd_ = rings::checked_fd(::openat(folder_.get(), way.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY),
                          "open");
  return true;
}

void OutputFile::create_unpublished() {
  // Another rank may have made the job's folder just now.
  if (check_renaming(folder_, name_, path_, !name_in_job_folder_.empty()))
    check_renaming(folder_, name_ + ".old", path_ + ".old");
  // A file without a name leaves nothing behind, even after SIGKILL. Naming it takes /proc.
  fd_ = rings::UniqueFd(::openat(folder_.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, private_mode));
  if (!fd_ || ::faccessat(AT_FDCWD, path_of_descriptor(fd_).c_str(), F_OK, AT_EACCESS) != 0) {
    std::string name = choose_interim_name(path_);
    fd_ = rings::checked_fd(
        ::openat(folder_.get(), name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, private_mode),
        "open");
    interim_name_ = std::move(name);
  }
  ::fchmod(fd(), private_mode);  // whatever the umask
  is_unpublished_ = true;
}

// Only renaming replaces a file at once, and tells those who watch the folder.
void OutputFile::give_interim_name() {
  std::string name = choose_interim_name(path_);
  const std::string file = path_of_descriptor(fd_);
  if (::linkat(AT_FDCWD, file.c_str(), folder_.get(), name.c_str(), AT_SYMLINK_FOLLOW) != 0)
    throw cannot_create(path_, errno);
  interim_name_ = std::move(name);
  const rings::UniqueFd found(
      ::openat(folder_.get(), interim_name_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (std::error_code error; std::filesystem::equivalent(path_of_descriptor(found), file, error))
    by_name_ = rings::UniqueFd(::open(path_of_descriptor(found).c_str(), O_WRONLY | O_CLOEXEC));
}

void OutputFile::publish() {
  if (!is_unpublished_) return;
  if (interim_name_.empty()) give_interim_name();
  if (!name_in_job_folder_.empty()) move_into_job_folder();
  const auto rename = [this](const std::string& from, const std::string& to) {
    return ::renameat(folder_.get(), from.c_str(), folder_.get(), to.c_str()) == 0;
  };
  const std::string old_name = name_ + ".old";
  const bool had_previous = rename(name_, old_name);
  // With a name that long, check_renaming() has found no previous file.
  if (!had_previous && errno != ENOENT && errno != ENAMETOOLONG)
    throw cannot_create(path_ + ".old", errno);
  // Between two hard links to one file, renaming does nothing.
  if (had_previous && is_one_file(folder_, name_, old_name))
    ::unlinkat(folder_.get(), name_.c_str(), 0);
  if (!rename(interim_name_, name_)) {
    const int error = errno;
    if (had_previous) rename(old_name, name_);
    throw cannot_create(path_, error);
  }
  interim_name_.clear();
  is_unpublished_ = false;
  if (job_.rank != 0U || !job_.ranks) return;
  // No rank of this job replaces the files of an earlier job's higher ranks.
  const std::string extension = name_.substr(name_.rfind('.') + 1);
  for (const RankFile& file : rank_files_in(path_of_descriptor(folder_), extension)) {
    if (file.rank >= *job_.ranks) rename(file.name, file.name + ".old");
  }
}

Error OutputFile::write_error(int error) const {
  const bool too_big = error == ENOSPC || error == EDQUOT || error == EFBIG;
  return failure(fmt::format("cannot write {}: {}", path_, errno_text(error)),
                 too_big ? "make room, or record less with -c, --filter or --by; what was written "
                           "before is readable"
                         : "record to another place with -o");
}

}  // namespace addrtop
