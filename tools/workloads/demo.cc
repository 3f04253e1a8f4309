// A toy server with a common mistake: after each request it hands its scratch memory back to the
// kernel, so every request pays for the same few pages again. The index and the snapshot are
// honest work, for contrast.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <random>
#include <span>

namespace {

const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));

std::span<char> map_pages(std::size_t count) {
  const std::size_t size = count * page_size;
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    std::perror("demo: mmap");
    ::_exit(1);
  }
  return {static_cast<char*>(start), size};
}

void write_each_page(std::span<char> memory) {
  for (std::size_t offset = 0; offset < memory.size(); offset += page_size) {
    static_cast<volatile char&>(memory[offset]) = 1;
  }
}

// While a forked child holds the old pages, each write copies one.
void update_during_snapshot(std::span<char> index) {
  const pid_t snapshot = ::fork();
  if (snapshot == 0) {
    ::usleep(100'000);
    ::_exit(0);
  }
  write_each_page(index);
  ::waitpid(snapshot, nullptr, 0);
}

}  // namespace

int main() {
  const std::span<char> index = map_pages(4096);
  const std::span<char> scratch = map_pages(16);
  std::printf("demo: the scratch buffer is at %p\n", static_cast<void*>(scratch.data()));
  write_each_page(index);

  std::mt19937 random(std::random_device{}());
  std::geometric_distribution<std::size_t> further_pages(0.5);
  for (int request = 0; request < 50'000; ++request) {
    const std::size_t size = std::min((1 + further_pages(random)) * page_size, scratch.size());
    write_each_page(scratch.first(size));
    ::madvise(scratch.data(), size, MADV_DONTNEED);
  }
  update_during_snapshot(index);
}
