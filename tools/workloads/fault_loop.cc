// The benchmark's target. After a line on standard input it takes the given number of read
// faults, and prints the nanoseconds that each took.
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  constexpr std::size_t pages = 1024;
  const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t rounds = argc == 2 ? std::stoul(argv[1]) / pages : 0;
  void* region = ::mmap(nullptr, pages * page_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (rounds == 0 || region == MAP_FAILED) {
    std::cerr << "usage: fault_loop FAULTS (1024 or more)\n";
    return 2;
  }
  ::madvise(region, pages * page_size, MADV_NOHUGEPAGE);
  std::cout << "ready" << std::endl;
  std::cin.get();

  const auto start = std::chrono::steady_clock::now();
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t page = 0; page < pages; ++page) {
      [[maybe_unused]] const char byte = static_cast<volatile char*>(region)[page * page_size];
    }
    ::madvise(region, pages * page_size, MADV_DONTNEED);
  }
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  std::cout << took.count() / static_cast<double>(rounds * pages) << std::endl;
}
