// Takes page faults under known callers. For each it prints "NAME ADDRESS RETURN...": the return
// addresses that the compiler gave its own functions, innermost first.
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

#define OWN_FRAME extern "C" __attribute__((noinline))
#define NOTE_CALLER() const Caller caller(__builtin_return_address(0))

namespace {

thread_local void* callers[400];
thread_local int depth;
thread_local const char* scene;

struct Caller {
  explicit Caller(void* address) { callers[depth++] = address; }
  // Also rules out a tail call.
  ~Caller() { asm volatile("" : : "r"(--depth) : "memory"); }
};

void announce(const void* address) {
  flockfile(stdout);
  std::printf("%s %p", scene, address);
  for (int level = depth - 1; level >= 0; --level) std::printf(" %p", callers[level]);
  std::printf("\n");
  funlockfile(stdout);
}

char* fresh_page() {
  void* page = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  announce(page);
  return static_cast<char*>(page);
}

}  // namespace

OWN_FRAME void touch() {
  NOTE_CALLER();
  *static_cast<volatile char*>(fresh_page()) = 1;
}

OWN_FRAME void touch_in_kernel() {
  NOTE_CALLER();
  if (::read(::open("/dev/zero", O_RDONLY), fresh_page(), 1) != 1) std::abort();
}

// The vDSO serves this clock on every machine.
OWN_FRAME void touch_in_vdso() {
  NOTE_CALLER();
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, reinterpret_cast<timespec*>(fresh_page()));
}

OWN_FRAME void spin() {
  NOTE_CALLER();
  announce(nullptr);
  while (std::clock() < CLOCKS_PER_SEC / 5) {
    for (int turn = 0; turn < 1'000'000; ++turn) asm volatile("");
  }
}

// Its frame has no fixed size, so its rule needs a register that the callees have saved.
OWN_FRAME void with_room(std::size_t bytes, void (*work)()) {
  NOTE_CALLER();
  void* room = std::memset(alloca(bytes), 'S', bytes);
  asm volatile("" : : "r"(room) : "memory");
  work();
}

OWN_FRAME void descend(int levels, void (*work)()) {
  NOTE_CALLER();
  levels == 0 ? with_room(static_cast<std::size_t>(depth) + 64, work) : descend(levels - 1, work);
}

OWN_FRAME int compare(const void* /*left*/, const void* /*right*/) {
  NOTE_CALLER();
  descend(1, touch);
  return 0;
}

OWN_FRAME void sort_two() {
  NOTE_CALLER();
  int items[2] = {};
  std::qsort(items, 2, sizeof items[0], compare);
}

OWN_FRAME void on_signal(int /*number*/) {
  NOTE_CALLER();
  touch();
}

OWN_FRAME void signal_self() {
  NOTE_CALLER();
  std::signal(SIGUSR1, on_signal);
  std::raise(SIGUSR1);
}

// Calls touch() through generated code, which sets the frame pointer or only saves it.
OWN_FRAME void call_through_jit(bool links_frame) {
  NOTE_CALLER();
  // push rbp; mov rbp,rsp; call rdi; pop rbp; ret
  unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
  if (!links_frame) std::memset(code + 1, 0x90, 3);
  void* place =
      ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(place, code, sizeof code);
  reinterpret_cast<void (*)(void (*)())>(place)(touch);
}

// Generated code faults before it has linked its frame, which hides this function from the links.
OWN_FRAME void fault_in_prologue() {
  NOTE_CALLER();
  // mov byte [rdi],1; push rbp; mov rbp,rsp; pop rbp; ret
  const unsigned char code[] = {0xc6, 0x07, 0x01, 0x55, 0x48, 0x89, 0xe5, 0x5d, 0xc3};
  auto* place = static_cast<char*>(::mmap(nullptr, 8192, PROT_READ | PROT_WRITE | PROT_EXEC,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memcpy(place, code, sizeof code);
  announce(place + 5000);
  reinterpret_cast<void (*)(char*)>(place)(place + 5000);
}

OWN_FRAME void* run_thread(void* name) {
  NOTE_CALLER();
  scene = static_cast<const char*>(name);
  descend(2, touch);
  return nullptr;
}

// With nothing mapped above the stack, so that reading a little too much of it fails.
void run_in_thread(const char* name) {
  constexpr std::size_t size = 1 << 20;
  auto* stack = static_cast<char*>(
      ::mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ::mprotect(stack + size, size, PROT_NONE);
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstack(&attributes, stack, size);
  pthread_t thread;
  ::pthread_create(&thread, &attributes, run_thread, const_cast<char*>(name));
  ::pthread_join(thread, nullptr);
}

int main(int argc, char** argv) {
  NOTE_CALLER();
  if (argc > 1 && std::strcmp(argv[1], "jit") == 0) {
    scene = "linked", call_through_jit(true);
    scene = "unlinked", call_through_jit(false);
    scene = "prologue", fault_in_prologue();
    return 0;
  }
  if (argc > 1) {
    scene = "spin";
    descend(3, spin);
    return 0;
  }
  scene = "plain", descend(3, touch);
  scene = "kernel", descend(3, touch_in_kernel);
  scene = "vdso", descend(3, touch_in_vdso);
  scene = "qsort", sort_two();
  scene = "signal", signal_self();
  scene = "many", descend(150, touch);
  scene = "large", with_room(6500, touch);
  scene = "too-large", with_room(20'000, touch);
  run_in_thread("thread");
}
