// Programs whose memory accesses are known: see known.h. With "wait" as the last argument, one
// prints "ready" and does its work after a line on standard input.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <barrier>
#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>
#include <vector>

#include "workloads/known.h"

namespace shop {
volatile std::uint32_t before_counter;
volatile std::uint32_t counter;
volatile std::uint32_t after_counter;
}  // namespace shop

namespace {

using namespace std::chrono_literals;
using std::uint64_t;

bool waits = false;

void check(bool succeeded, const char* what) {
  if (succeeded) return;
  std::perror(what);
  ::_exit(1);
}

void wait_for_test() {
  if (!waits) return;
  std::cout << "ready" << std::endl;
  std::cin.get();
}

char* pointer(uint64_t address) {
  return reinterpret_cast<char*>(address);
}  // NOLINT(performance-no-int-to-ptr)
char* page_start(uint64_t page) { return pointer(known::region + page * known::page_size()); }
volatile char& byte_in(uint64_t page) { return *pointer(known::address_in(page)); }
void read_page(uint64_t page) { [[maybe_unused]] const char byte = byte_in(page); }

void map_pages(uint64_t first, uint64_t count, int fd = -1,
               int protection = PROT_READ | PROT_WRITE) {
  const int flags = MAP_FIXED | MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0);
  const uint64_t size = count * known::page_size();
  check(::mmap(page_start(first), size, protection, flags, fd, 0) != MAP_FAILED, "mmap");
  ::madvise(page_start(first), size, MADV_NOHUGEPAGE);
}

// Reads map the zero page, so that any number of pages takes no memory.
void fault_on(uint64_t page) {
  for (uint64_t round = 0; round < known::faults_on(page); ++round) {
    if (round != 0) ::madvise(page_start(page), known::page_size(), MADV_DONTNEED);
    read_page(page);
  }
}

// Thread N is called worker-N, and takes the pages whose number leaves N when divided.
void pages(uint64_t count, uint64_t thread_count) {
  map_pages(0, count);
  std::barrier together(static_cast<std::ptrdiff_t>(thread_count + 1));
  std::vector<std::jthread> threads;
  for (uint64_t index = 0; index < thread_count; ++index) {
    threads.emplace_back([&together, count, thread_count, index] {
      ::pthread_setname_np(::pthread_self(), ("worker-" + std::to_string(index)).c_str());
      std::cout << "thread " + std::to_string(index) + " " + std::to_string(::gettid()) + "\n"
                << std::flush;
      together.arrive_and_wait();
      together.arrive_and_wait();
      for (uint64_t page = index; page < count; page += thread_count) fault_on(page);
    });
  }
  together.arrive_and_wait();
  wait_for_test();
  together.arrive_and_wait();
}

// Takes the first `first_count` pages, and when the test says so again, the rest.
void halves(uint64_t count, uint64_t first_count) {
  map_pages(0, count);
  wait_for_test();
  for (uint64_t page = 0; page < first_count; ++page) fault_on(page);
  std::cout << "halfway" << std::endl;
  wait_for_test();
  for (uint64_t page = first_count; page < count; ++page) fault_on(page);
}

// Each burst is of 100 faults on one page.
void bursts(uint64_t count, uint64_t pause_ms) {
  map_pages(0, 1);
  for (uint64_t burst = 0; burst < count; ++burst) {
    for (int fault = 0; fault < 100; ++fault) {
      ::madvise(page_start(0), known::page_size(), MADV_DONTNEED);
      read_page(0);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(pause_ms));
  }
}

// A third of the pages each go to a child that exists already, a new thread and a new child.
void family(uint64_t count, uint64_t /*unused*/) {
  map_pages(0, count);
  const auto take_third = [count](uint64_t third) {
    for (uint64_t page = third; page < count; page += 3) fault_on(page);
  };
  std::array<int, 2> gate{};
  check(::pipe(gate.data()) == 0, "pipe");
  if (char go = 0; ::fork() == 0) {
    if (::read(gate[0], &go, 1) == 1) take_third(0);
    ::_exit(0);
  }
  wait_for_test();
  check(::write(gate[1], "g", 1) == 1, "write");
  std::thread(take_third, 1).join();
  if (::fork() == 0) {
    take_third(2);
    ::_exit(0);
  }
  while (::wait(nullptr) > 0) {
  }
}

struct Relay {
  uint64_t pages = 0;
  std::atomic<bool> go = false;
  std::atomic<uint64_t> next = 0;
  std::atomic<uint64_t> done = 0;
} relay;

void run_leg() {
  if (relay.go) {
    const uint64_t page = relay.next++;
    if (page >= relay.pages) return;
    fault_on(page);
    ++relay.done;
  }
  std::thread(run_leg).detach();
}

// Each thread starts the next and exits, so one that a sampler misses takes all later ones along.
void churn(uint64_t count, uint64_t chains) {
  map_pages(0, relay.pages = count);
  for (uint64_t chain = 0; chain < chains; ++chain) std::thread(run_leg).detach();
  wait_for_test();
  relay.go = true;
  while (relay.done < count) std::this_thread::sleep_for(1ms);
  ::_exit(0);
}

void serve_faults(int fd, uint64_t count) {
  for (uint64_t served = 0; served < count; ++served) {
    uffd_msg message{};
    check(::read(fd, &message, sizeof message) == sizeof message, "read userfaultfd");
    const uint64_t page = (message.arg.pagefault.address - known::region) / known::page_size();
    if (known::is_delayed(page))
      std::this_thread::sleep_for(std::chrono::milliseconds(known::delay_ms));
    uffdio_zeropage zero{{reinterpret_cast<uint64_t>(page_start(page)), known::page_size()}, 0, 0};
    check(::ioctl(fd, UFFDIO_ZEROPAGE, &zero) == 0, "UFFDIO_ZEROPAGE");
  }
}

// Prints how long each access took by its own clock, since a busy host delays others too.
void slow(uint64_t count, uint64_t /*unused*/) {
  map_pages(0, count);
  const int fd = static_cast<int>(::syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, 0, 0};
  uffdio_register range{
      {known::region, count * known::page_size()}, UFFDIO_REGISTER_MODE_MISSING, 0};
  check(fd >= 0 && ::ioctl(fd, UFFDIO_API, &api) == 0 && ::ioctl(fd, UFFDIO_REGISTER, &range) == 0,
        "userfaultfd");
  const std::jthread server(serve_faults, fd, count);
  std::cout << "addr,ns\n";
  for (uint64_t page = 0; page < count; ++page) {
    const auto before = std::chrono::steady_clock::now();
    read_page(page);
    const std::chrono::nanoseconds took = std::chrono::steady_clock::now() - before;
    std::cout << static_cast<void*>(pointer(known::address_in(page))) << ',' << took.count()
              << '\n';
  }
}

void map_new_file(uint64_t page, const char* name, bool cached) {
  std::ofstream(name) << std::string(known::page_size(), 'x');
  const int fd = ::open(name, O_RDONLY);
  ::fsync(fd);
  if (!cached) ::posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
  map_pages(page, 1, fd, PROT_READ);
}

// Two files take turns at one address.
void remap(uint64_t count, uint64_t /*unused*/) {
  for (const char* name : {"first", "second"}) {
    std::ofstream(name) << std::string(known::page_size(), 'x');
    const int fd = ::open(name, O_RDONLY);
    for (uint64_t round = 0; round < count; ++round) {
      map_pages(0, 1, fd, PROT_READ);
      read_page(0);
    }
  }
}

// Anonymous memory and a file take turns at one address.
void alternate(uint64_t count, uint64_t /*unused*/) {
  std::ofstream("shared") << std::string(known::page_size(), 'x');
  const int fd = ::open("shared", O_RDONLY);
  for (uint64_t round = 0; round < count; ++round) {
    map_pages(0, 2);
    byte_in(0) = 1;
    byte_in(1) = 1;
    map_pages(0, 1, fd, PROT_READ);
    read_page(0);
  }
}

void allow_after_delay(int /*signal*/) {
  ::usleep(200'000);
  ::mprotect(page_start(known::retried), 1, PROT_READ | PROT_WRITE);
}

// Prints what it cannot be sure of beforehand: whether it got a major fault and a huge page.
void kinds(uint64_t /*unused*/, uint64_t /*unused*/) {
  map_pages(known::first_touch, 2);
  byte_in(known::first_touch) = 1;
  read_page(known::copied);
  byte_in(known::copied) = 1;
  map_new_file(known::cached_file, "cached", true);
  read_page(known::cached_file);
  map_new_file(known::uncached_file, "uncached", false);
  unsigned char resident = 0;
  ::mincore(page_start(known::uncached_file), 1, &resident);
  read_page(known::uncached_file);
  if (resident == 0) std::cout << "major\n";

  map_pages(known::retried, 1, -1, PROT_NONE);
  check(std::signal(SIGSEGV, allow_after_delay) != SIG_ERR, "signal");
  byte_in(known::retried) = 1;

  constexpr uint64_t huge_size = 2 << 20;
  const uint64_t huge = known::huge_page_offset / known::page_size();
  map_pages(huge, huge_size / known::page_size());
  ::madvise(page_start(huge), huge_size, MADV_HUGEPAGE);
  byte_in(huge) = 1;
  ::mincore(page_start(huge + 1), 1, &resident);
  if (resident != 0 && known::page_size() == 4096) std::cout << "huge\n";
}

void counter(uint64_t /*unused*/, uint64_t /*unused*/) {
  std::cout << const_cast<std::uint32_t*>(&shop::counter) << '\n';
  wait_for_test();
  for (int i = 0; i < known::counter_writes; ++i) {
    shop::before_counter = 1;
    shop::counter = 1;
    shop::after_counter = 1;
  }
  for (int i = 0; i < known::counter_reads; ++i) shop::after_counter = shop::counter;
}

// Each prints its return address, innermost first.
[[gnu::noinline]] void inner() {
  std::cout << __builtin_return_address(0) << std::flush;
  byte_in(0) = 1;
  std::cout << ' ';
}

[[gnu::noinline]] void outer() {
  inner();
  std::cout << __builtin_return_address(0) << std::flush;
}

void nested(uint64_t /*unused*/, uint64_t /*unused*/) {
  map_pages(0, 1);
  outer();
  std::cout << '\n';
}

// Busy, without any fault, for this many milliseconds of its own time.
void spin(uint64_t milliseconds, uint64_t /*unused*/) {
  const auto used = [] { return static_cast<uint64_t>(std::clock()) * 1000 / CLOCKS_PER_SEC; };
  const uint64_t start = used();
  wait_for_test();
  while (used() - start < milliseconds) {
    for (int i = 0; i < 100'000; ++i) shop::after_counter = 1;
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  waits = arguments.back() == "wait";
  if (waits) arguments.pop_back();
  arguments.resize(3, "1");
  const std::map<std::string, void (*)(uint64_t, uint64_t)> programs{
      {"pages", pages}, {"family", family},       {"churn", churn},   {"slow", slow},
      {"kinds", kinds}, {"counter", counter},     {"nested", nested}, {"spin", spin},
      {"remap", remap}, {"alternate", alternate}, {"bursts", bursts}, {"halves", halves}};
  programs.at(arguments[0])(std::stoull(arguments[1]), std::stoull(arguments[2]));
  // It then stays until its input ends, so that the test decides what stops the sampler.
  if (waits) std::cout << "done" << std::endl;
  while (waits && std::cin.get() != EOF) {
  }
}
