// Memory and code that come and go. Each mode tells the names that its faults must get.
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <string>
#include <thread>

#include "truth.h"

namespace {

const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

char* page_of(const volatile void* address) {
  char* byte = static_cast<char*>(const_cast<void*>(address));
  return byte - reinterpret_cast<std::uintptr_t>(byte) % page;
}

char* fresh_page(char* at = nullptr, int protection = PROT_READ | PROT_WRITE) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED_NOREPLACE : 0);
  void* start = mmap(at, page, protection, flags, -1, 0);
  if (start == MAP_FAILED) std::abort();
  return static_cast<char*>(start);
}

void wait_for_line() {
  dprintf(STDERR_FILENO, "waiting\n");
  if (char byte = 0; read(STDIN_FILENO, &byte, 1) < 0) std::abort();
}

// Each call takes another byte, since threads take over the stacks of earlier ones.
[[gnu::noinline]] void touch_stack() {
  static std::atomic<std::size_t> calls;
  volatile char room[200000];
  volatile char* place = page_of(&room[100000]) + ++calls;
  madvise(page_of(place), page, MADV_DONTNEED);
  const std::string name =
      gettid() == getpid() ? "[stack]" : "[stack:" + std::to_string(gettid()) + "]";
  *place = 1, tell(place, name.c_str(), name.c_str(), "touch_stack", __LINE__);
}

void short_threads() {
  touch_stack();
  for (int round = 0; round < 5; ++round) {
    std::thread first(touch_stack);
    std::thread second(touch_stack);
    first.join();
    second.join();
  }
}

void waiting_thread() {
  std::thread([] {
    wait_for_line();
    touch_stack();
  }).join();
}

// Nothing tells where such a stack ends and the memory beside it begins.
void thread_in_own_memory() {
  constexpr std::size_t half = std::size_t{1} << 20;
  void* block = mmap(nullptr, 2 * half, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, static_cast<char*>(block) + half, half);
  const auto touch_beside = [](void* place) -> void* {
    *static_cast<volatile char*>(place) = 1, tell(place, "[anon]", "[anon]", "", 0);
    return nullptr;
  };
  pthread_t thread;
  pthread_create(&thread, &attributes, touch_beside, static_cast<char*>(block) + half / 2);
  pthread_join(thread, nullptr);
}

void plugins(const std::string& folder) {
  volatile char* place = nullptr;
  for (const std::string name : {"apple", "lemon"}) {
    void* library = dlopen((folder + "/lib").append(name).append(".so").c_str(), RTLD_NOW);
    if (library == nullptr) std::abort();
    place = reinterpret_cast<volatile char* (*)()>(dlsym(library, ("touch_" + name).c_str()))();
    dlclose(library);
  }
  fresh_page(page_of(place));
  *place = 1, tell(place, "[anon]", "[anon]", "", 0);
}

// Memory comes and goes right above a library's .bss, with which the kernel merges it.
void merge_with_bss(const std::string& folder) {
  constexpr std::size_t size = 1 << 20;
  const auto map = [](std::size_t bytes, int protection) {
    return static_cast<char*>(mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  };
  char* neighbour = map(size, PROT_READ | PROT_WRITE);
  // The library must find no gap further up.
  char* filler = nullptr;
  while ((filler = map(1, PROT_NONE)) > neighbour) continue;
  munmap(filler, 1);
  void* library = dlopen((folder + "/libapple.so").c_str(), RTLD_NOW);
  munmap(neighbour, size);
  if (library == nullptr || map(size, PROT_READ | PROT_WRITE) != neighbour) std::abort();
  munmap(neighbour, size);
  reinterpret_cast<volatile char* (*)()>(dlsym(library, "touch_apple"))();
}

// Runs generated code, and only then writes its map from `lines`, in which @ is the code's address.
void jit(std::string lines, const std::string& then) {
#if defined(__aarch64__)
  const std::uint32_t store_byte[] = {0x3900001f, 0xd65f03c0};
#else
  const unsigned char store_byte[] = {0xc6, 0x07, 0x01, 0xc3};
#endif
  char* code = fresh_page(nullptr, PROT_READ | PROT_WRITE | PROT_EXEC);
  std::memcpy(code, store_byte, sizeof store_byte);
  __builtin___clear_cache(code, code + sizeof store_byte);
  char* place = fresh_page();
  reinterpret_cast<void (*)(char*)>(code)(place);
  tell(place, "[anon]", "[anon]", "", 0);
  if (then == "late") usleep(1'300'000);

  char address[32];
  std::snprintf(address, sizeof address, "%zx", reinterpret_cast<std::uintptr_t>(code));
  lines.replace(lines.find('@'), 1, address);
  const std::string path = "/tmp/perf-" + std::to_string(getpid()) + ".map";
  const std::string draft = path + ".draft";
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0600);
  if (write(file, lines.data(), lines.size()) < 0) std::abort();
  if (then == "give-away" && fchown(file, 12345, 12345) != 0) std::abort();
  if (std::rename(draft.c_str(), path.c_str()) != 0) std::abort();
  // Until its input ends.
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; then == "repeat" && poll(&input, 1, 20) == 0;) {
    madvise(place, page, MADV_DONTNEED);
    reinterpret_cast<void (*)(char*)>(code)(place);
  }
}

[[gnu::noinline]] void fault_in_kernel() {
  char* place = fresh_page();
  if (read(open("/dev/zero", O_RDONLY), place, 1) != 1) std::abort();
  tell(place, "[anon]", "[anon]", "", 0);
}

void fault_in_vdso() {
  char* place = fresh_page();
  clock_getres(CLOCK_MONOTONIC, reinterpret_cast<timespec*>(place));
  tell(place, "[anon]", "[anon]", "", 0);
}

// As realloc() does: a block moves to where a file was. It faults there until told to stop.
void move_over_file() {
  const std::size_t size = 64 * page;
  void* place = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
  void* block = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mremap(block, page, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) != place) std::abort();
  std::printf("%p\n", place);
  std::fflush(stdout);
  for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 5) == 0;) {
    *static_cast<volatile char*>(place) = 1;
    madvise(place, size, MADV_DONTNEED);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "threads") {
    short_threads();
    thread_in_own_memory();
  }
  if (mode == "waiting-thread") waiting_thread();
  if (mode == "plugins" && argc == 3) plugins(argv[2]);
  if (mode == "merge" && argc == 3) merge_with_bss(argv[2]);
  if (mode == "jit" && argc == 4) jit(argv[2], argv[3]);
  if (mode == "kernel") fault_in_kernel();
  if (mode == "remap") move_over_file();
  if (mode == "vdso") fault_in_vdso();
}
