// The benchmark's target. After a line on standard input it takes the given number of read
// faults, and prints the nanoseconds that each took. They are sequential over 1,024 pages, or
// scattered over 32,768, in another order each time round. It ends after another line.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <random>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const bool is_scattered = argc == 3 && std::string(argv[2]) == "scattered";
  std::vector<std::size_t> pages(is_scattered ? 32'768 : 1024);
  const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t size = pages.size() * page_size;
  const std::size_t faults = argc == 3 ? std::stoul(argv[1]) : 0;
  void* region = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (faults == 0 || region == MAP_FAILED) {
    std::cerr << "usage: fault_loop FAULTS sequential|scattered\n";
    return 2;
  }
  ::madvise(region, size, MADV_NOHUGEPAGE);
  std::iota(pages.begin(), pages.end(), 0);
  std::minstd_rand random(1);
  std::cout << "ready" << std::endl;
  std::cin.get();

  const auto start = std::chrono::steady_clock::now();
  for (std::size_t left = faults; left != 0;) {
    if (is_scattered) std::ranges::shuffle(pages, random);
    for (auto page = pages.begin(); page != pages.end() && left != 0; ++page, --left) {
      [[maybe_unused]] const char byte = static_cast<volatile char*>(region)[*page * page_size];
    }
    ::madvise(region, size, MADV_DONTNEED);
  }
  const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - start;
  std::cout << took.count() / static_cast<double>(faults) << std::endl;
  std::cin.get();
}
