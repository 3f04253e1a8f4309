#include "binary/binary_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "binary/mapped_file.h"
#include "model/error.h"
#include "model/text.h"
#include "system/guarded_path.h"

namespace addrtop::binary_cache {
namespace {

namespace fs = std::filesystem;

constexpr u64 capacity = u64{4} << 30;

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

void make_room(const std::string& cache, u64 size) {
  std::vector<std::tuple<time_t, u64, fs::path>> copies;
  std::error_code error;
  for (fs::directory_iterator each(cache, error), end; !error && each != end;
       each.increment(error)) {
    struct stat status {};
    if (::lstat(each->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    copies.emplace_back(status.st_atime, status.st_size, each->path());
    size += static_cast<u64>(status.st_size);
  }
  std::ranges::sort(copies);
  for (const auto& [time, bytes, path] : copies) {
    if (size <= capacity) break;
    if (fs::remove(path, error)) size -= bytes;
  }
}

int copy_bytes(int from, int to, off_t size) {
  for (off_t done = 0; done < size;) {
    const ssize_t sent = ::sendfile(to, from, &done, static_cast<std::size_t>(size - done));
    if (sent == 0) return ESTALE;
    if (sent < 0 && errno != EINTR) return errno;
  }
  return 0;
}

int store_in(const std::string& cache, const ElfFile& file, std::string_view id, Part part) {
  const std::string path = cache + "/" + file_name(id, part);
  struct stat status {};
  if (::fstat(file.fd(), &status) != 0) return errno;
  // Stripping keeps the build id, and the larger file is the one with the symbols.
  if (struct stat kept{}; ::lstat(path.c_str(), &kept) == 0 && kept.st_size >= status.st_size) {
    const std::array<timespec, 2> used_now{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::utimensat(AT_FDCWD, path.c_str(), used_now.data(), AT_SYMLINK_NOFOLLOW);
    return 0;
  }
  if (static_cast<u64>(status.st_size) > capacity / 2) return EFBIG;
  make_room(cache, static_cast<u64>(status.st_size));
  return copy(file, static_cast<u64>(status.st_size), cache, file_name(id, part));
}

rings::UniqueFd open_in_cache(const std::string& name) {
  const std::string cache = folder();
  if (cache.empty()) return {};
  try {
    const rings::UniqueFd held = open_cache(cache);
    return open_regular_file(path_of_descriptor(held) + "/" + name);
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

std::string file_name(std::string_view id, Part part) {
  return to_hex(id) + (part == Part::debug_file ? ".debug" : "");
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

rings::UniqueFd open(std::string_view id, Part part) {
  const std::string name = file_name(id, part);
  if (auto file = open_in_cache(name)) return file;
  const std::lock_guard lock(folders_beside().mutex);
  for (const auto& [path, held] : folders_beside().held) {
    if (auto file = open_regular_file(held, name, Links::refuse)) return file;
  }
  return {};
}

int store(const ElfFile& file, std::string_view id, Part part) {
  const std::string cache = folder();
  if (cache.empty()) return ENOENT;
  try {
    const rings::UniqueFd held = make_cache(cache);
    return store_in(path_of_descriptor(held), file, id, part);
  } catch (const std::system_error& error) {
    return error.code().value();
  } catch (const Error&) {
    return EPERM;
  }
}

}  // namespace addrtop::binary_cache
