// Takes page faults in heap blocks. Before each it prints "ADDRESS FUNCTION LINE": the site that
// allocated the block, or "- 0" for an address that must have no site's name. A negative line
// is that of a block which may have been freed unseen.
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <new>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#define OWN_FRAME extern "C" __attribute__((noinline))
#define TOUCH(block) touch(block, __func__, __LINE__)

namespace {

constexpr std::size_t page = 4096;
constexpr std::size_t size = 20 * page;

void* opaque(void* pointer) {
  asm volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}

char* page_within(const void* block) {
  auto* start = static_cast<char*>(opaque(const_cast<void*>(block)));
  return start + 2 * page - reinterpret_cast<std::uintptr_t>(block) % page;
}

// Each fault of the run has an address of its own.
__attribute__((noinline)) void touch_page(char* start, const char* function = "-", int line = 0) {
  static std::size_t count = 0;
  char* address = start + 1001 + 2 * (count++ % 1000);
  std::printf("%p %s %d\n", static_cast<void*>(address), function, line);
  std::fflush(stdout);
  ::madvise(start, page, MADV_DONTNEED);
  *static_cast<volatile char*>(address) = 1;
}

template <typename T>
T* touch(T* block, const char* function, int line) {
  touch_page(page_within(block), function, line);
  return block;
}

void churn(std::size_t count, std::size_t bytes) {
  while (count-- != 0) std::free(opaque(std::malloc(bytes)));
}

void wait_for_line(const char* prompt) {
  std::printf("%s\n", prompt);
  std::fflush(stdout);
  std::getchar();
}

struct alignas(256) Aligned {
  char bytes[size];
};

}  // namespace

OWN_FRAME void* pool_alloc(std::size_t bytes) { return opaque(std::malloc(bytes)); }

OWN_FRAME void make_in_c() {
  std::free(TOUCH(std::malloc(size)));
  std::free(TOUCH(std::calloc(size / 8, 8)));
  std::free(TOUCH(std::aligned_alloc(page, size)));
  std::free(TOUCH(::memalign(64, size)));
  std::free(TOUCH(pool_alloc(size)));
  void* block = nullptr;
  std::free(TOUCH(::posix_memalign(&block, 64, size) == 0 ? block : nullptr));
  block = TOUCH(std::realloc(opaque(nullptr), size));
  block = TOUCH(std::realloc(block, 50 * size));
  std::free(TOUCH(std::realloc(block, size)));
  const std::string text(size, 'x');
  std::free(TOUCH(::strdup(text.c_str())));
}

OWN_FRAME void make_in_cxx() {
  delete[] TOUCH(new char[size]);
  delete[] TOUCH(new (std::nothrow) char[size]);
  delete TOUCH(new Aligned);
  std::vector<long> list;
  TOUCH((list.resize(size), list.data()));
  TOUCH((list.push_back(1), list.data()));
  std::string text;
  TOUCH(text.append(size, 'x').data());
}

OWN_FRAME void survive_bad_alloc() {
  try {
    ::operator delete(opaque(::operator new (std::size_t{1} << 60)));
  } catch (const std::bad_alloc&) {
    delete[] TOUCH(new char[size]);
    return;
  }
  std::abort();
}

OWN_FRAME void end_lifetimes() {
  // The second block keeps the first from going back to the system.
  void* block = opaque(std::malloc(size));
  void* fence = opaque(std::malloc(size));
  char* inside = page_within(block);
  std::free(block);
  touch_page(inside);

  char* array = TOUCH(new char[size]);
  inside = page_within(array);
  delete[] array;
  touch_page(inside);

  block = TOUCH(std::malloc(size));
  inside = page_within(block);
  block = std::realloc(block, 16);  // NOLINT(bugprone-suspicious-realloc-usage): it shrinks
  touch_page(inside);
  std::free(block);

  // Under the floor of 64K.
  block = opaque(std::malloc(size / 2));
  touch_page(page_within(block));
  std::free(block);
  std::free(fence);
}

OWN_FRAME void share_with_thread() {
  std::thread(make_in_c).join();
  void* block = TOUCH(std::malloc(size));
  void* fence = opaque(std::malloc(size));
  char* inside = page_within(block);
  std::thread([block] { std::free(block); }).join();
  touch_page(inside);
  std::free(fence);
}

OWN_FRAME void share_with_child() {
  void* block = TOUCH(std::malloc(size));
  opaque(std::malloc(size));
  char* inside = page_within(block);
  if (::fork() == 0) {
    std::free(block);
    touch_page(inside + page);
    ::_exit(0);
  }
  ::wait(nullptr);
}

OWN_FRAME __attribute__((constructor)) void before_main() { TOUCH(std::malloc(size)); }

OWN_FRAME void after_burst() {
  while (std::clock() < CLOCKS_PER_SEC * 12 / 10) churn(1000, 16);
  TOUCH(std::malloc(size));
}

// Allocates all the time until a line comes, by when the probes have stopped.
OWN_FRAME void outlast_probes() {
  const int line = __LINE__ + 1;
  char* kept = page_within(std::malloc(size));
  constexpr std::size_t large = std::size_t{64} << 20;
  const int large_line = __LINE__ + 1;
  void* mapped = TOUCH(std::malloc(large));
  void* shrinking = TOUCH(std::malloc(large));
  void* passing = nullptr;
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; ::poll(&input, 1, 0) == 0;) {
    std::free(passing);
    passing = opaque(std::malloc(size));
    churn(10'000, 16);
  }
  touch_page(kept, __func__, -line);
  touch_page(page_within(passing));
  char* inside = page_within(mapped);
  touch_page(inside, __func__, large_line);
  std::free(mapped);
  if (::mmap(inside, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != inside)
    std::abort();
  touch_page(inside);

  inside = page_within(shrinking) + large / 2;
  opaque(std::realloc(shrinking, large / 4));
  if (::mmap(inside, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != inside)
    std::abort();
  touch_page(inside);
}

OWN_FRAME void outlive_loss() {
  void* block = TOUCH(std::malloc(size));
  opaque(std::malloc(size));
  char* inside = page_within(block);
  wait_for_line("ready");
  churn(3000, size);
  std::free(block);
  touch_page(inside);
  wait_for_line("freed");
  TOUCH(std::malloc(size));
}

// Until the input ends.
OWN_FRAME void keep_allocating() {
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; ::poll(&input, 1, 20) == 0;) {
    auto* block = static_cast<volatile char*>(std::malloc(1000 * size));
    block[size] = 1;
    std::free(const_cast<char*>(block));
  }
}

void make_all() {
  make_in_c();
  make_in_cxx();
  survive_bad_alloc();
  end_lifetimes();
  share_with_thread();
  share_with_child();
}

void wait_and_make_all() {
  wait_for_line("ready");
  make_all();
}

void leave_to_thread(void (*work)()) {
  std::thread([work, main_thread = ::pthread_self()] {
    ::pthread_join(main_thread, nullptr);
    work();
  }).detach();
  ::pthread_exit(nullptr);
}

int main(int argc, char** argv) {
  // Freed blocks are touched, so they must stay mapped.
  ::mallopt(M_TRIM_THRESHOLD, 1 << 30);
  const std::string_view mode = argc > 1 ? argv[1] : "";
  if (mode == "burst") {
    after_burst();
  } else if (mode == "cost") {
    outlast_probes();
  } else if (mode == "loss") {
    outlive_loss();
  } else if (mode == "loop") {
    const std::clock_t start = std::clock();
    churn(std::strtoul(argv[2], nullptr, 0), std::strtoul(argv[3], nullptr, 0));
    std::printf("%ld us\n", std::clock() - start);
  } else if (mode == "exec") {
    ::execl(argv[0], argv[0], nullptr);
  } else if (mode == "child") {
    if (::fork() != 0) return ::wait(nullptr) < 0 ? 1 : 0;
    keep_allocating();
  } else if (mode == "thread") {
    leave_to_thread(keep_allocating);
  } else if (mode == "wait") {
    wait_and_make_all();
  } else if (mode == "wait-in-thread") {
    leave_to_thread(wait_and_make_all);
  } else {
    make_all();
  }
}
