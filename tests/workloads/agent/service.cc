// A program that stays. For each line of its input it does its job once, and prints "done N".
//   faults COUNT SLOW   COUNT faults in the known region, of which SLOW take 300 ms; in the first
//                       round also one on each of the 64 pages of `ledger`
//   copy 1              writes each page of `ledger`, and again while a child shares it
//   spawn COUNT         starts that many short-lived processes, each with a name and a file of its
//   own
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "workloads/known.h"

constexpr std::size_t largest_page = 65536;
alignas(largest_page) volatile char ledger[64 * largest_page];

namespace {

void insist(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  ::_exit(1);
}

// A child answers the faults on the first `pages` of the region, late.
void delay_faults(std::uint64_t pages) {
  const int fd = static_cast<int>(::syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, 0, 0};
  uffdio_register range{
      {known::region, pages * known::page_size()}, UFFDIO_REGISTER_MODE_MISSING, 0};
  insist(fd >= 0 && ::ioctl(fd, UFFDIO_API, &api) == 0 && ::ioctl(fd, UFFDIO_REGISTER, &range) == 0,
         "userfaultfd");
  if (::fork() != 0) return;
  for (uffd_msg message{}; ::read(fd, &message, sizeof message) == sizeof message;) {
    ::usleep(300'000);
    uffdio_zeropage zero{{message.arg.pagefault.address, known::page_size()}, 0, 0};
    insist(::ioctl(fd, UFFDIO_ZEROPAGE, &zero) == 0, "UFFDIO_ZEROPAGE");
  }
  ::_exit(0);
}

[[gnu::noinline]] void write_ledger() {
  ::madvise(const_cast<char*>(ledger), sizeof ledger, MADV_NOHUGEPAGE);
  for (std::size_t at = 0; at < sizeof ledger; at += largest_page) ledger[at] = 1;
}

void take_faults(std::uint64_t count, std::uint64_t slow) {
  const std::uint64_t size = count * known::page_size();
  void* start = reinterpret_cast<void*>(known::region);  // NOLINT(performance-no-int-to-ptr)
  insist(::mmap(start, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == start,
         "mmap");
  ::madvise(start, size, MADV_NOHUGEPAGE);
  if (slow != 0) delay_faults(slow);
  for (std::uint64_t at = 0; at < size; at += known::page_size())
    static_cast<void>(+static_cast<volatile char*>(start)[at]);
  write_ledger();
}

[[gnu::noinline]] void copy_on_write() {
  write_ledger();
  const pid_t child = ::fork();
  if (child == 0) ::_exit(::pause());
  write_ledger();
  insist(child > 0 && ::kill(child, SIGKILL) == 0 && ::waitpid(child, nullptr, 0) == child, "fork");
}

void spawn(std::uint64_t count) {
  static unsigned long serial = 0;
  for (; count != 0; --count) {
    std::array<char, 32> name{};
    static_cast<void>(std::snprintf(name.data(), name.size(), "job-%lu", ++serial));
    const pid_t child = ::fork();
    if (child == 0) ::execl("/proc/self/exe", "service", "job", name.data(), nullptr);
    int status = 1;
    insist(child > 0 && ::waitpid(child, &status, 0) == child && status == 0, "a job");
  }
}

int do_job(const char* name) {
  ::prctl(PR_SET_NAME, name);
  const int fd = ::memfd_create(name, 0);
  insist(::ftruncate(fd, 1) == 0, "memfd");
  void* page = ::mmap(nullptr, 1, PROT_WRITE, MAP_SHARED, fd, 0);
  insist(page != MAP_FAILED, "mmap");
  *static_cast<volatile char*>(page) = 1;
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const std::string_view job = argv[1];
  if (job == "job") return do_job(argv[2]);
  const auto number = [&](int at) { return at < argc ? std::strtoull(argv[at], nullptr, 10) : 0; };
  ::prctl(PR_SET_NAME, "service");
  for (int round = 0;; ++round) {
    ::dprintf(STDOUT_FILENO, "done %d\n", round);
    if (char line = 0; ::read(STDIN_FILENO, &line, 1) != 1) return 0;
    if (job == "spawn") spawn(number(2));
    if (job == "copy") copy_on_write();
    if (job == "faults") take_faults(number(2), number(3));
  }
}
