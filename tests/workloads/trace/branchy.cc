// A program with every kind of branch, for the tests of processor traces. It uses only the C
// library, so that stepping through all of it is quick.
//   (nothing)  sorts and prints some numbers
//   marked     prints the address of `sampled_store`, raises SIGTRAP, and branches before and after
//              that store
//   feed FILE  in a new thread on CPU 1, gives FILE to the emulated PMU, and then faults at that
//   store
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

extern "C" {

extern const char sampled_store[];

[[gnu::noinline]] void store_into(char* place) {
#ifdef __x86_64__
  asm volatile(".globl sampled_store; sampled_store: movb $1, (%0)" : : "r"(place) : "memory");
#else
  asm volatile(".globl sampled_store; sampled_store: strb wzr, [%0]" : : "r"(place) : "memory");
#endif
}

[[gnu::noinline]] unsigned halve(unsigned value) { return value / 2; }
[[gnu::noinline]] unsigned triple(unsigned value) { return 3 * value + 1; }

// It goes deeper than the 64 calls whose returns a CPU can compress.
// NOLINTNEXTLINE(misc-no-recursion)
[[gnu::noinline]] unsigned collatz(unsigned value) {
  static const std::array<unsigned (*volatile)(unsigned), 2> next{halve, triple};
  return value == 1 ? 0 : 1 + collatz(next[value % 2](value));
}

int compare_numbers(const void* left, const void* right) {
  return static_cast<int>(*static_cast<const unsigned*>(left) -
                          *static_cast<const unsigned*>(right));
}
}

namespace {

char* untouched_page() {
  return static_cast<char*>(
      ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

void* feed(void* file) {
  cpu_set_t second{};
  CPU_SET(1, &second);
  ::sched_setaffinity(0, sizeof second, &second);
  static std::array<char, std::size_t{1} << 17> operations;
  char* page = untouched_page();
  const ssize_t size = ::read(::open(static_cast<const char*>(file), O_RDONLY), operations.data(),
                              operations.size());
  const int device = ::open("/dev/emulated_pmu", O_WRONLY);
  if (size <= 0 || ::write(device, operations.data(), static_cast<std::size_t>(size)) != size)
    std::abort();
  store_into(page);
  ::close(device);
  return nullptr;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 3) {
    pthread_t thread{};
    return ::pthread_create(&thread, nullptr, feed, argv[2]) + ::pthread_join(thread, nullptr);
  }
  if (argc == 2) {
    char* page = untouched_page();
    ::dprintf(STDOUT_FILENO, "%p\n", static_cast<const void*>(sampled_store));
    std::raise(SIGTRAP);
    const unsigned before = collatz(27) + collatz(97);
    store_into(page);
    ::_exit(before + collatz(6) == 237 ? 0 : 1);
  }
  std::array<unsigned, 32> lengths{};
  for (unsigned index = 0; index < lengths.size(); ++index) lengths[index] = collatz(index + 1);
  std::qsort(lengths.data(), lengths.size(), sizeof lengths[0], compare_numbers);
  std::printf("%u to %u\n", lengths.front(), lengths.back());
}
