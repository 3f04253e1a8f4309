// Programs that are hard on a sampler. Each says "ready", and then does one batch of work for each
// line of its input, after which it prints "done", its CPU time in ns and its count of page faults.
//
// - threads REQUESTS US: a thread for each request, which works for US; main works a third of that.
// - answers REQUESTS: answers a child, on the same CPU, over a socket.
// - bursts COUNT PAGES MS STALLS: COUNT bursts of page faults in the known region with MS between
//   them, and STALLS faults that wait 40 ms each for another thread. The faults of a burst go to
//   the two halves of its pages in turn.
// - threaded-bursts COUNT PAGES MS: the same, each in a thread of its own.
// - zombies COUNT PAGES: COUNT children in turn, which are never reaped. In each, a second thread
//   does 30 bursts and then ends the process. Their faults are part of the printed count.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

#include "workloads/known.h"

alignas(64) std::atomic<long> in_request;
alignas(64) std::atomic<long> in_main;

namespace {

const auto page = static_cast<std::size_t>(::getpagesize());

void require(bool condition, const char* what) {
  if (condition) return;
  std::perror(what);
  std::_Exit(1);
}

long cpu_ns(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// The work is a number of additions and not a time, or a sampler's cost would replace some of it.
long additions_in(long microseconds) {
  constexpr long trial = 1'000'000;
  std::atomic<long> counter = 0;
  const long start = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
  for (long done = 0; done < trial; ++done) ++counter;
  return microseconds * 1000 * trial / (cpu_ns(CLOCK_THREAD_CPUTIME_ID) - start);
}

std::function<void()> threads(long requests, long microseconds) {
  return [requests, additions = additions_in(microseconds)] {
    for (long request = 0; request < requests; ++request) {
      std::thread([additions] {
        for (long done = 0; done < additions; ++done) ++in_request;
      }).join();
      for (long done = 0; done < additions / 3; ++done) ++in_main;
    }
  };
}

std::function<void()> answers(long requests) {
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &here);
  std::array<int, 2> ends{};
  require(::sched_setaffinity(0, sizeof here, &here) == 0, "sched_setaffinity");
  require(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  char byte = 0;
  if (::fork() == 0) {
    ::close(ends[0]);
    while (::read(ends[1], &byte, 1) == 1) require(::write(ends[1], &byte, 1) == 1, "write");
    std::_Exit(0);
  }
  return [=]() mutable {
    for (long request = 0; request < requests; ++request)
      require(::write(ends[0], &byte, 1) == 1 && ::read(ends[0], &byte, 1) == 1, "socket");
  };
}

char* fresh_pages(std::size_t count, std::uintptr_t address = 0) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  void* start = ::mmap(reinterpret_cast<void*>(address), count * page, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start != MAP_FAILED, "mmap");
  ::madvise(start, count * page, MADV_NOHUGEPAGE);
  return static_cast<char*>(start);
}

// The first touch of each of these pages waits for a thread that takes its time.
char* stalling_pages(std::size_t count) {
  char* start = fresh_pages(count);
  const auto faults = static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY));
  uffdio_api api{.api = UFFD_API, .features = 0, .ioctls = 0};
  uffdio_register range{
      {reinterpret_cast<std::uintptr_t>(start), count * page}, UFFDIO_REGISTER_MODE_MISSING, 0};
  require(::ioctl(faults, UFFDIO_API, &api) == 0 && ::ioctl(faults, UFFDIO_REGISTER, &range) == 0,
          "userfaultfd");
  std::thread([faults] {
    for (uffd_msg fault{}; ::read(faults, &fault, sizeof fault) > 0;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(40));
      uffdio_zeropage zeroes{{fault.arg.pagefault.address / page * page, page}, 0, 0};
      ::ioctl(faults, UFFDIO_ZEROPAGE, &zeroes);
    }
  }).detach();
  return start;
}

}  // namespace

extern "C" [[gnu::noinline]] char stall(const volatile char* place) { return *place; }

namespace {

std::function<void()> bursts(long count, std::size_t pages, long pause_ms, long stalls,
                             bool has_threads) {
  volatile char* memory = fresh_pages(pages, known::region);
  const auto touch_all = [=] {
    for (std::size_t index = 0; index < pages; ++index)
      memory[(index / 2 + index % 2 * (pages / 2)) * page] = 1;
  };
  char* slow = stalls == 0 ? nullptr : stalling_pages(static_cast<std::size_t>(stalls));
  return [=] {
    for (long burst = 1, stalled = 0; burst <= count; ++burst) {
      has_threads ? std::thread(touch_all).join() : touch_all();
      ::madvise(const_cast<char*>(memory), pages * page, MADV_DONTNEED);
      if (burst * stalls / count > stalled)
        stall(slow + static_cast<std::size_t>(stalled++) * page);
      std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
    }
  };
}

long faults_of_zombies = 0;

std::function<void()> zombies(long count, std::size_t pages) {
  return [=] {
    for (long made = 0; made < count; ++made) {
      const pid_t child = ::fork();
      if (child == 0) {
        std::thread([pages] {
          bursts(30, pages, 0, 0, false)();
          std::_Exit(0);
        }).join();
      }
      siginfo_t ending{};
      rusage usage{};
      require(::syscall(SYS_waitid, P_PID, child, &ending, WEXITED | WNOWAIT, &usage) == 0,
              "waitid");
      faults_of_zombies += usage.ru_minflt + usage.ru_majflt;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  };
}

long faults_so_far() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt + usage.ru_majflt + faults_of_zombies;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  const auto number = [&](int index) { return index < argc ? std::stol(argv[index]) : 0; };
  std::function<void()> batch;
  if (mode == "threads") batch = threads(number(2), number(3));
  if (mode == "answers") batch = answers(number(2));
  if (mode == "zombies") batch = zombies(number(2), static_cast<std::size_t>(number(3)));
  if (mode.ends_with("bursts")) {
    batch = bursts(number(2), static_cast<std::size_t>(number(3)), number(4), number(5),
                   mode == "threaded-bursts");
  }
  require(batch != nullptr, "no such mode");

  std::puts("ready");
  std::fflush(stdout);
  for (int next = 0; (next = std::getchar()) != EOF;) {
    if (next != '\n') continue;
    const long time = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    const long faults = faults_so_far();
    batch();
    std::printf("done %ld %ld\n", cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - time,
                faults_so_far() - faults);
    std::fflush(stdout);
  }
}
