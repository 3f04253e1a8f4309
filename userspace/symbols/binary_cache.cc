#include "symbols/binary_cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "model/text.h"
#include "symbols/mapped_file.h"

namespace addrtop::binary_cache {
namespace {

namespace fs = std::filesystem;

constexpr u64 capacity = u64{4} << 30;

bool is_ours(const std::string& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid();
}

// Under sudo the variable may still be the caller's, and then so is the folder.
std::string own_folder_in(const char* variable) {
  const char* value = ::secure_getenv(variable);
  return value != nullptr && value[0] == '/' && is_ours(value + std::string("/.")) ? value : "";
}

std::string home_folder() {
  if (std::string home = own_folder_in("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> texts{};
  ::getpwuid_r(::geteuid(), &entry, texts.data(), texts.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

std::string path_of(const std::string& cache, std::string_view id, Part part) {
  return fmt::format("{}/{}{}", cache, to_hex(id), part == Part::debug_file ? ".debug" : "");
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

}  // namespace

std::string folder() {
  if (const std::string caches = own_folder_in("XDG_CACHE_HOME"); !caches.empty())
    return caches + "/addrtop/binaries";
  const std::string home = home_folder();
  return home.empty() ? home : home + "/.cache/addrtop/binaries";
}

rings::UniqueFd open(std::string_view id, Part part) {
  const std::string cache = folder();
  return is_ours(cache) ? open_regular_file(path_of(cache, id, part)) : rings::UniqueFd();
}

int store(const ElfFile& file, std::string_view id, Part part) {
  const std::string cache = folder();
  if (cache.empty()) return ENOENT;
  const fs::path ours = fs::path(cache).parent_path();
  for (const fs::path& above : {ours.parent_path(), ours}) ::mkdir(above.c_str(), 0700);
  if (::mkdir(cache.c_str(), 0700) != 0 && errno != EEXIST) return errno;
  if (!is_ours(cache)) return EPERM;
  const std::string path = path_of(cache, id, part);
  struct stat status {};
  if (::fstat(file.fd(), &status) != 0) return errno;
  // Stripping keeps the build id, and the larger file is the one with the symbols.
  if (struct stat kept{}; ::stat(path.c_str(), &kept) == 0 && kept.st_size >= status.st_size) {
    const std::array<timespec, 2> used_now{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
    ::utimensat(AT_FDCWD, path.c_str(), used_now.data(), 0);
    return 0;
  }
  if (static_cast<u64>(status.st_size) > capacity / 2) return EFBIG;
  make_room(cache, static_cast<u64>(status.st_size));

  std::string partial = cache + "/partial-XXXXXX";
  const rings::UniqueFd copy(::mkostemp(partial.data(), O_CLOEXEC));
  if (!copy) return errno;
  int error = copy_bytes(file.fd(), copy.get(), status.st_size);
  if (error == 0 && file.was_rewritten()) error = ESTALE;
  if (error == 0 && ::rename(partial.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) ::unlink(partial.c_str());
  return error;
}

}  // namespace addrtop::binary_cache
