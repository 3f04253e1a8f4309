// A toy database whose file has left the page cache. Nearly all look-ups go to a few recent
// records, and the rare one for an old record waits for the disk. --preload is the cure.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <string_view>
#include <vector>

constexpr std::size_t file_size = 16 << 20;
constexpr std::size_t recent_size = 64 << 10;

[[gnu::noinline]] char read_recent(const char* records, std::size_t key) {
  return records[key % recent_size];
}

[[gnu::noinline]] char read_archived(const char* records, std::size_t key) {
  return records[key % file_size];
}

namespace {

void check(bool succeeded) {
  if (succeeded) return;
  std::perror("cold_reads: records.db in the current folder");
  ::_exit(1);
}

const char* map_cold_file(bool preloads) {
  const int fd = ::open("records.db", O_RDWR | O_CREAT | O_EXCL, 0600);
  check(fd >= 0);
  const std::vector<char> block(recent_size, 1);
  for (std::size_t size = 0; size < file_size; size += block.size())
    check(::write(fd, block.data(), block.size()) == std::ssize(block));
  check(::fsync(fd) == 0);
  ::posix_fadvise(fd, recent_size, 0, POSIX_FADV_DONTNEED);
  void* records =
      ::mmap(nullptr, file_size, PROT_READ, MAP_SHARED | (preloads ? MAP_POPULATE : 0), fd, 0);
  check(records != MAP_FAILED);
  ::madvise(records, file_size, MADV_RANDOM);
  return static_cast<const char*>(records);
}

}  // namespace

int main(int argc, char** argv) {
  const char* records = map_cold_file(argc > 1 && std::string_view(argv[1]) == "--preload");
  std::mt19937 random(std::random_device{}());
  constexpr int requests = 200'000;
  int found = 0;
  for (int request = 0; request < requests; ++request)
    found +=
        request % 1000 == 0 ? read_archived(records, random()) : read_recent(records, random());
  ::unlink("records.db");
  return found == requests ? 0 : 1;
}
