#include "binary/binary_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "binary/mapped_file.h"
#include "bpf/table.h"
#include "model/clock.h"
#include "model/error.h"
#include "model/text.h"
#include "system/guarded_path.h"

namespace addrtop::binary_cache {
namespace {

namespace fs = std::filesystem;

constexpr u64 capacity = u64{4} << 30;
// Each run that adds a copy lists them all.
constexpr std::size_t most_copies = 32768;

// Under sudo the variable may still be the caller's, and then so is the folder.
std::string own_folder_in(const char* variable) {
  const char* value = ::secure_getenv(variable);
  struct stat status {};
  const bool is_ours = value != nullptr && value[0] == '/' && ::stat(value, &status) == 0 &&
                       status.st_uid == ::geteuid();
  return is_ours ? value : "";
}

std::string home_folder() {
  if (std::string home = own_folder_in("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  ::getpwuid_r(::geteuid(), &entry, texts.data(), texts.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

// Held open, since we delete files in it. Throws as find_guarded_place() does.
rings::UniqueFd open_cache(const std::string& cache) {
  rings::UniqueFd held = find_guarded_place(cache + "/.").folder;
  struct stat status {};
  if (::fstat(held.get(), &status) != 0 || status.st_uid != ::geteuid() ||
      (status.st_mode & S_IWOTH) != 0) {
    rings::throw_system_error(EPERM, "open");
  }
  return held;
}

rings::UniqueFd make_cache(const fs::path& cache) {
  for (const fs::path& each : {cache.parent_path().parent_path(), cache.parent_path(), cache}) {
    const FilePlace place = find_guarded_place(each);
    if (::mkdirat(place.folder.get(), place.name.c_str(), S_IRWXU) != 0 && errno != EEXIST)
      rings::throw_system_error(errno, "mkdir");
  }
  return open_cache(cache);
}

int copy_bytes(int from, int to, off_t size) {
  for (off_t done = 0; done < size;) {
    const ssize_t sent = ::sendfile(to, from, &done, static_cast<std::size_t>(size - done));
    if (sent == 0) return ESTALE;
    if (sent < 0 && errno != EINTR) return errno;
  }
  return 0;
}

// The name of the copy that a folder has of a binary, if it has one.
const std::string& name_of_copy(const rings::UniqueFd& folder, const Key& key) {
  return open_regular_file(folder, key.own_name, Links::refuse) ? key.own_name : key.shared_name;
}

rings::UniqueFd open_in(const rings::UniqueFd& folder, const Key& key, Part part) {
  const std::string& name = name_of_copy(folder, key);
  return open_regular_file(folder, part == Part::binary ? name : debug_name(name), Links::refuse);
}

rings::UniqueFd open_in_cache(const Key& key, Part part) {
  const std::string cache = folder();
  if (cache.empty()) return {};
  try {
    return open_in(open_cache(cache), key, part);
  } catch (const std::runtime_error&) {
    return {};
  }
}

// The folders beside the recordings that this process has opened, by their paths.
struct FoldersBeside {
  std::mutex mutex;
  std::map<fs::path, rings::UniqueFd> held;
};

FoldersBeside& folders_beside() {
  static FoldersBeside folders;
  return folders;
}

}  // namespace

Key::Key(std::string_view id, std::string_view path, u64 inode, u32 stamp)
    : shared_name(to_hex(id)) {
  u64 place = at_mix(stamp, inode);
  for (const char letter : plain_path(path)) place = at_mix(place, static_cast<u8>(letter));
  own_name = fmt::format("{}{:016x}", shared_name, place);
}

std::string name_in(const rings::UniqueFd& folder, const ElfFile& binary, const Key& key) {
  const std::string& name = name_of_copy(folder, key);
  const bool is_anothers =
      open_regular_file(folder, name, Links::refuse) && !has_copy(folder, name, binary);
  return is_anothers ? key.own_name : name;
}

bool has_copy(const rings::UniqueFd& folder, const std::string& name, const ElfFile& file) {
  return have_same_bytes(open_regular_file(folder, name, Links::refuse).get(), file);
}

bool have_same_bytes(int first, const ElfFile& second) {
  struct stat status {};
  if (first < 0 || ::fstat(first, &status) != 0 ||
      static_cast<u64>(status.st_size) != second.size())
    return false;
  // Small files are the usual ones, and need not cost the memory that speeds up large ones.
  const auto block_size = std::clamp<std::size_t>(second.size() / 64, 16 << 10, 128 << 10);
  std::vector<char> ours(block_size);
  std::vector<char> theirs(block_size);
  for (off_t offset = 0; offset < status.st_size; offset += static_cast<off_t>(block_size)) {
    const ssize_t size = ::pread(first, ours.data(), block_size, offset);
    if (size <= 0 || ::pread(second.fd(), theirs.data(), block_size, offset) != size ||
        ours != theirs)
      return false;
  }
  return true;
}

int copy(const ElfFile& file, u64 size, const std::string& folder, const std::string& name) {
  std::string partial = fmt::format("{}/{}XXXXXX", folder, partial_prefix);
  const rings::UniqueFd made(::mkostemp(partial.data(), O_CLOEXEC));
  if (!made) return errno;
  int error = copy_bytes(file.fd(), made.get(), static_cast<off_t>(size));
  if (error == 0 && file.was_rewritten()) error = ESTALE;
  if (error == 0 && ::rename(partial.c_str(), (folder + "/" + name).c_str()) != 0) error = errno;
  if (error != 0) ::unlink(partial.c_str());
  return error;
}

// The recording's owner could already name any file as a binary, so their folder adds no risk.
void look_beside(const std::string& recording) {
  std::error_code error;
  const fs::path real = fs::canonical(recording, error);
  if (error) return;
  const fs::path path = real.parent_path() / beside_recordings;
  rings::UniqueFd held(::open(path.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  struct stat of_folder {};
  struct stat of_recording {};
  if (!held || ::fstat(held.get(), &of_folder) != 0 || ::stat(real.c_str(), &of_recording) != 0 ||
      (of_folder.st_uid != of_recording.st_uid && is_stranger(of_folder.st_uid)) ||
      (of_folder.st_mode & S_IWOTH) != 0)
    return;
  const std::lock_guard lock(folders_beside().mutex);
  folders_beside().held.try_emplace(path, std::move(held));
}

std::string folder() {
  if (const std::string caches = own_folder_in("XDG_CACHE_HOME"); !caches.empty())
    return caches + "/addrtop/binaries";
  const std::string home = home_folder();
  return home.empty() ? home : home + "/.cache/addrtop/binaries";
}

rings::UniqueFd open(const Key& key, Part part) {
  if (auto file = open_in_cache(key, part)) return file;
  const std::lock_guard lock(folders_beside().mutex);
  for (const auto& [path, held] : folders_beside().held) {
    if (auto file = open_in(held, key, part)) return file;
  }
  return {};
}

Filler::Filler() {
  const std::string cache = folder();
  try {
    if (!cache.empty()) held_ = make_cache(cache);
  } catch (const std::system_error& error) {
    error_ = error.code().value();
  } catch (const Error&) {
    error_ = EPERM;
  }
}

std::optional<u64> Filler::free_space() const {
  struct statvfs disk {};
  if (!held_ || ::fstatvfs(held_.get(), &disk) != 0 || disk.f_blocks == 0) return {};
  return u64{disk.f_bavail} * disk.f_frsize;
}

int Filler::store(const ElfFile& file, const Key& key, Part part) {
  if (!held_) return error_;
  std::string name = name_of_copy(held_, key);
  if (part == Part::debug_file) name = debug_name(name);
  if (has_copy(held_, name, file)) {
    const std::array<timespec, 2> used_now{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::utimensat(held_.get(), name.c_str(), used_now.data(), AT_SYMLINK_NOFOLLOW);
    if (copies_) just_used_.insert(name);
    return 0;
  }
  if (part == Part::binary && open_regular_file(held_, name, Links::refuse)) name = key.own_name;
  if (file.size() > capacity / 2) return EFBIG;
  make_room(file.size());
  if (const int error = copy(file, file.size(), path_of_descriptor(held_), name); error != 0)
    return error;
  copies_->push_back({file.size(), name});
  bytes_ += file.size();
  return 0;
}

void Filler::list_copies() {
  std::multimap<u64, Copy> by_use;
  std::error_code error;
  for (fs::directory_iterator each(path_of_descriptor(held_), error), end; !error && each != end;
       each.increment(error)) {
    struct stat status {};
    if (::lstat(each->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    by_use.emplace(nanoseconds_of(status.st_atim),
                   Copy{static_cast<u64>(status.st_size), each->path().filename()});
    bytes_ += static_cast<u64>(status.st_size);
  }
  copies_.emplace();
  for (auto& [time, listed] : by_use) copies_->push_back(std::move(listed));
}

void Filler::make_room(u64 size) {
  if (!copies_) list_copies();
  while (!copies_->empty() && (bytes_ + size > capacity || copies_->size() >= most_copies)) {
    Copy oldest = std::move(copies_->front());
    copies_->pop_front();
    if (just_used_.erase(oldest.name) != 0) {
      copies_->push_back(std::move(oldest));
    } else if (::unlinkat(held_.get(), oldest.name.c_str(), 0) == 0 || errno == ENOENT) {
      bytes_ -= oldest.size;
    }
  }
}

}  // namespace addrtop::binary_cache
