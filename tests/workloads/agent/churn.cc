// A program that wears on a sampler's tables. For each line of its input it does its job COUNT
// times, and prints "done N".
//   forks COUNT    has 20,000 mappings, and forks children that each write to a file of their own
//   files COUNT    maps files at one address in the known region, and writes to each hundredth
//   scatter COUNT  does the same at ever new addresses
//   spread COUNT   scatters, and renames itself for each file
//   keep COUNT     scatters, reads each written file for a while, and unmaps a file only after 500
//                  more
// File N is the memfd "file-N". It is written at the offset N / 100 % 4096.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "workloads/known.h"

namespace {

void insist(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  ::_exit(1);
}

std::string name_of(std::uint64_t number) { return "file-" + std::to_string(number); }

char* map_file(std::uint64_t number, std::uint64_t address, bool writes) {
  const int fd = ::memfd_create(name_of(number).c_str(), 0);
  void* place = reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  insist(::ftruncate(fd, 4096) == 0 &&
             ::mmap(place, 4096, PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == place,
         "a file");
  if (writes) static_cast<volatile char*>(place)[number / 100 % 4096] = 1;
  ::close(fd);
  return static_cast<char*>(place);
}

void use_file(std::uint64_t number, std::uint64_t address, bool writes) {
  ::munmap(map_file(number, address, writes), 4096);
}

void keep_file(std::uint64_t number) {
  constexpr std::uint64_t kept = 500;
  const bool writes = number % 100 == 0;
  char* place = map_file(number, known::region + number * known::page_size(), writes);
  if (number >= kept) ::munmap(place - kept * known::page_size(), 4096);
  const volatile char* written = place + number / 100 % 4096;
  for (int turn = 0; writes && turn < 10'000'000; ++turn) static_cast<void>(*written);
  if (writes) ::usleep(20'000);  // so that the sampler may be held up for a second
}

void make_many_mappings() {
  const int fd = ::memfd_create("inherited", 0);
  insist(::ftruncate(fd, 1) == 0, "memfd");
  for (int count = 0; count < 20'000; ++count)
    insist(::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, fd, 0) != MAP_FAILED, "mmap");
}

void fork_child(std::uint64_t number) {
  const pid_t child = ::fork();
  if (child == 0) {
    use_file(number, known::region, true);
    ::_exit(0);
  }
  int status = 1;
  insist(child > 0 && ::waitpid(child, &status, 0) == child && status == 0, "a child");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string job = argv[1];
  const std::uint64_t count = std::strtoull(argv[2], nullptr, 10);
  if (job == "forks") make_many_mappings();
  for (std::uint64_t round = 0;; ++round) {
    ::dprintf(STDOUT_FILENO, "done %lu\n", round);
    if (char line = 0; ::read(STDIN_FILENO, &line, 1) != 1) return 0;
    for (std::uint64_t number = round * count; number < (round + 1) * count; ++number) {
      if (job == "forks") {
        fork_child(100 * number);
        continue;
      }
      if (job == "keep") {
        keep_file(number);
        continue;
      }
      if (job == "spread") ::prctl(PR_SET_NAME, name_of(number).c_str());
      const std::uint64_t page = job == "files" ? 0 : number;
      use_file(number, known::region + page * known::page_size(), number % 100 == 0);
      if (number % 100 == 0) ::usleep(2000);  // so that the sampler keeps up
    }
  }
}
