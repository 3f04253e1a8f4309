// Ways of using memory whose addresses are known: patterns NAME MILLISECONDS [LIBRARY].
// It prints "range NAME START SIZE" for its data, then "ready", and runs for that much CPU time.
// With a LIBRARY, which is this file again, it loads that and runs the pattern there.
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

namespace {

using u64 = unsigned long;

constexpr u64 mib = 1 << 20;
constexpr u64 batch = 20'000;  // steps between two looks at the clock
constexpr u64 table_words = 128 * mib / sizeof(u64);

u64 cpu_budget_ns = 0;
volatile u64 result = 0;

u64 read_clock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<u64>(time.tv_sec) * 1'000'000'000 + static_cast<u64>(time.tv_nsec);
}

template <typename Work>
void repeat(Work work) {
  const u64 end = read_clock(CLOCK_THREAD_CPUTIME_ID) + cpu_budget_ns;
  while (read_clock(CLOCK_THREAD_CPUTIME_ID) < end) work();
}

void tell(const char* name, const volatile void* start, u64 size) {
  printf("range %s %#lx %#lx\n", name, reinterpret_cast<u64>(start), size);
}

void tell_ready() {
  printf("ready %d\n", getpid());
  static_cast<void>(fflush(stdout));
}

void* map(u64 size, int protection = PROT_READ | PROT_WRITE, int flags = MAP_POPULATE) {
  void* start = mmap(nullptr, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (start == MAP_FAILED) abort();
  return start;
}

u64* make_table(const char* name) {
  auto* table = static_cast<u64*>(map(table_words * sizeof(u64)));
  tell(name, table, table_words * sizeof(u64));
  return table;
}

u64 next_random(u64 state) { return state * 6364136223846793005 + 1442695040888963407; }

// Intel CPUs fetch lines in aligned pairs, so the neighbour of a contended line is slow as well.
struct alignas(128) Line {
  u64 words[8];
};
Line counter;
Line stats;
Line decoy;  // read by all, so never contended

[[gnu::noinline]] void count_up(u64* word) {
  for (u64 i = 0; i < batch; ++i) {
    __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
    if (__atomic_load_n(&decoy.words[0], __ATOMIC_RELAXED) != 0) abort();
  }
}

void* keep_counting(void* word) {
  repeat([word] { count_up(static_cast<u64*>(word)); });
  return nullptr;
}

void count_in_two_threads(u64* first, u64* second) {
  tell("decoy", &decoy, sizeof decoy);
  tell_ready();
  pthread_t other{};
  pthread_create(&other, nullptr, keep_counting, second);
  keep_counting(first);
  pthread_join(other, nullptr);
}

void run_atomic() {
  tell("hot", &counter, sizeof(u64));
  count_in_two_threads(&counter.words[0], &counter.words[0]);
}

void run_sharing() {
  tell("hot", &stats, 2 * sizeof(u64));
  count_in_two_threads(&stats.words[0], &stats.words[1]);
}

[[gnu::noinline]] u64 sum_at_random(const u64* table, u64 mask, u64& state) {
  u64 sum = 0;
  u64 random = state;
  for (u64 i = 0; i < batch; ++i) {
    random = next_random(random);
    sum += table[random >> 32 & mask];
  }
  state = random;
  return sum;
}

void run_gather() {
  const u64* table = make_table("hot");
  tell_ready();
  u64 state = 1;
  repeat([&] { result = sum_at_random(table, table_words - 1, state); });
}

// Open addressing, where 0 is a free slot.
u64* slot_for(u64* table, u64 key) {
  u64 place = key * 0x9e3779b97f4a7c15 >> 40;
  while (table[place %= table_words] != key && table[place] != 0) ++place;
  return &table[place];
}

// One look-up in ten misses.
[[gnu::noinline]] u64 probe(u64* table, u64 keys, u64& state) {
  u64 found = 0;
  u64 random = state;
  for (u64 i = 0; i < batch; ++i) {
    random = next_random(random);
    if (*slot_for(table, 1 + (random >> 32) % (keys + keys / 9)) != 0) ++found;
  }
  state = random;
  return found;
}

void run_hash() {
  constexpr u64 keys = table_words / 32;
  u64* table = make_table("hot");
  for (u64 key = 1; key <= keys; ++key) *slot_for(table, key) = key;
  tell_ready();
  u64 state = 1;
  repeat([&] { result = probe(table, keys, state); });
}

[[gnu::noinline]] void scale(u64* to, const u64* from) {
  for (u64 i = 0; i < table_words / 2; ++i) to[i] = from[i] * 3;
}

void run_stream() {
  u64* table = make_table("hot");
  tell_ready();
  repeat([table] { scale(table + table_words / 2, table); });
}

[[gnu::noinline]] void* const* chase(void* const* link) {
  for (u64 i = 0; i < batch; ++i) link = static_cast<void* const*>(*link);
  return link;
}

// Only the first word of each line is ever read.
void run_chase() {
  constexpr u64 lines = table_words / 8;
  auto* links = reinterpret_cast<void**>(make_table("hot"));
  for (u64 line = 0; line < lines; ++line)
    links[line * 8] = static_cast<void*>(&links[next_random(line) % lines * 8]);
  tell_ready();
  void* const* link = links;
  repeat([&] { link = chase(link); });
  result = reinterpret_cast<u64>(link);
}

// One access in sixteen goes anywhere in the 8 GiB, which read as the kernel's page of zeroes.
void run_needle() {
  constexpr u64 size = 8192 * mib;
  constexpr u64 block = 2 * mib;
  auto* whole = static_cast<u64*>(map(size, PROT_READ, MAP_NORESERVE));
  madvise(whole, size, MADV_HUGEPAGE);
  const u64 misalignment = reinterpret_cast<u64>(whole) % block;
  u64* hot = &whole[(5000 * mib - misalignment) / sizeof(u64)];
  mprotect(hot, block, PROT_READ | PROT_WRITE);
  memset(hot, 1, block);
  tell("whole", whole, size);
  tell("hot", hot, block);
  tell_ready();
  u64 state = 1;
  repeat([&] {
    for (int i = 0; i < 15; ++i) result = sum_at_random(hot, block / sizeof(u64) - 1, state);
    result = sum_at_random(whole, size / sizeof(u64) - 1, state);
  });
}

// In each millisecond of the clock, a quarter goes to one word and the rest to another.
void run_cycle() {
  tell("quarter", &counter, sizeof counter);
  tell("rest", &stats, sizeof stats);
  tell_ready();
  repeat([] {
    for (int turn = 0; turn < 50; ++turn) {
      u64* word = read_clock(CLOCK_MONOTONIC) % 1'000'000 < 250'000 ? counter.words : stats.words;
      for (int i = 0; i < 1000; ++i) __atomic_fetch_add(word, 1, __ATOMIC_RELAXED);
    }
  });
}

void run_syscalls() {
  tell_ready();
  repeat([] { result = static_cast<u64>(getppid()); });
}

void run_vdso() {
  tell_ready();
  repeat([] {
    for (int i = 0; i < 1000; ++i) result = read_clock(CLOCK_MONOTONIC);
  });
}

// The kernel loads from one buffer and stores to the other.
void run_copies() {
  void* source = map(mib);
  void* target = map(mib);
  const int file = memfd_create("copies", 0);
  tell("source", source, mib);
  tell("target", target, mib);
  tell_ready();
  repeat([=] {
    if (pwrite(file, source, mib, 0) < 0 || pread(file, target, mib, 0) < 0) abort();
  });
}

thread_local u64 own_word;

void run_local() {
  tell("hot", &own_word, sizeof own_word);
  tell_ready();
  repeat([] {
    for (u64 i = 0; i < batch; ++i) __atomic_fetch_add(&own_word, 1, __ATOMIC_RELAXED);
  });
}

#if defined(__x86_64__)
// Its samples have addresses even in an emulator, which takes no interrupt between two jumps.
void run_string() {
  void* block = map(mib);
  tell("hot", block, mib);
  tell_ready();
  repeat([block] {
    void* next = block;
    u64 count = mib;
    asm volatile("rep stosb" : "+D"(next), "+c"(count) : "a"(1) : "memory");
  });
}

void run_jit() {
  // 1: lock incq (%rdi); dec %rsi; jnz 1b; ret
  constexpr unsigned char code[] = {0xf0, 0x48, 0xff, 0x07, 0x48, 0xff, 0xce, 0x75, 0xf7, 0xc3};
  void* page = map(sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC);
  memcpy(page, code, sizeof code);
  tell("code", page, sizeof code);
  tell("hot", &counter, sizeof(u64));
  tell_ready();
  repeat([page] { reinterpret_cast<void (*)(u64*, u64)>(page)(counter.words, batch); });
}

// Each load through a pointer overwrites that, and reads only the second word of a line.
void run_pointers() {
  constexpr u64 lines = table_words / 8;
  u64* table = make_table("hot");
  auto* pointers = static_cast<u64**>(map(lines * sizeof(u64*)));
  for (u64 i = 0; i < lines; ++i) pointers[i] = &table[(next_random(i) >> 32) % lines * 8];
  tell_ready();
  repeat([pointers] {
    u64 index = 0;
    asm volatile("1: mov (%1,%0,8), %%rax; inc %0; mov 8(%%rax), %%rax; cmp %2, %0; jne 1b"
                 : "+r"(index)
                 : "r"(pointers), "r"(lines)
                 : "rax", "memory");
  });
}

// Counts in the word at `first` plus the displacement at `patch_site`.
extern "C" [[gnu::visibility("hidden")]] void count_patchably(u64* first, u64 times);
extern "C" [[gnu::visibility("hidden")]] unsigned char patch_site;
asm(R"(
  .pushsection .text
  .type count_patchably, @function
count_patchably:
  lock incq 8(%rdi)
  patch_site = . - 1
  dec %rsi
  jnz count_patchably
  ret
  .size count_patchably, . - count_patchably
  .popsection
)");

// It rewrites its own code halfway, so that the same ip has another address.
void run_patched() {
  tell("hot", &counter.words[1], sizeof(u64));
  tell_ready();
  repeat([] { count_patchably(counter.words, batch); });
  mprotect(&patch_site - reinterpret_cast<u64>(&patch_site) % 4096, 1,
           PROT_READ | PROT_WRITE | PROT_EXEC);
  patch_site = 16;
  repeat([] { count_patchably(counter.words, batch); });
}

// The forms that compilers seldom write. `low` is below 4 GiB.
[[gnu::noinline]] void use_rare_forms(void* low) {
  asm volatile(R"(
    sub $128, %%rsp
    mov %[stats], %%rax; addl $1, %[stats]; mov %%fs:0, %%rax; mov $8, %%ecx; mov %%fs:8(%%rcx), %%rdx
    push %%rax; push (%%rsp); pushq $1; pop 8(%%rsp); pop %%rax; pop %%rax
    push %%rbp; mov %%rsp, %%rbp; sub $32, %%rsp; leave
    mov %[low], %%rsi; lea 256(%%rsi), %%rdi; movsb; movsq; lodsl; stosw; scasb; cmpsq
    std; movsl; lodsb; mov $3, %%ecx; rep stosq; cld; mov $3, %%ecx; rep movsb; nop
    movabs $0x5500000000, %%rax; add %[low], %%rax; mov 16(%%eax), %%edx
    mov $-4, %%rcx; mov 64(%[low],%%rcx,8), %%rdx; mov (%[low],%%rcx,1), %%ecx
    prefetcht0 64(%[low]); nopw 8(%[low]); lea 8(%[low]), %%rax; xchg %%rdx, (%%rax); xadd %%rax, (%%rax)
    movups 16(%[low]), %%xmm0; mov $200, %%ecx; bt %%ecx, (%[low]); btl $3, (%[low])
    incl 512(%[low]); testb $1, 512(%[low]); jz 1f; cmpq $0, 520(%[low]); jne 1f; jmp 2f
 1: nop
 2: add $128, %%rsp
  )"
               : [stats] "+m"(stats)
               : [low] "r"(low)
               : "rax", "rcx", "rdx", "rsi", "rdi", "xmm0", "memory");
}

void run_forms() {
  char* low = static_cast<char*>(map(mib, PROT_READ | PROT_WRITE, MAP_32BIT));
  tell_ready();
  repeat([low] {
    for (u64 i = 0; i < batch; ++i) use_rare_forms(low + 64);
  });
}
#endif

struct Pattern {
  const char* name;
  void (*run)();
};

constexpr Pattern patterns[] = {
    {"atomic", run_atomic},   {"sharing", run_sharing},   {"gather", run_gather},
    {"hash", run_hash},       {"stream", run_stream},     {"chase", run_chase},
    {"needle", run_needle},   {"cycle", run_cycle},       {"syscalls", run_syscalls},
    {"vdso", run_vdso},       {"local", run_local},       {"copies", run_copies},
#if defined(__x86_64__)
    {"string", run_string},   {"jit", run_jit},           {"forms", run_forms},
    {"patched", run_patched}, {"pointers", run_pointers},
#endif
};

}  // namespace

int main(int argc, char** argv) {
  if (void* library = argc == 4 ? dlopen(argv[3], RTLD_NOW) : nullptr)
    return reinterpret_cast<int (*)(int, char**)>(dlsym(library, "main"))(3, argv);
  for (const Pattern& pattern : patterns) {
    if (argc != 3 || strcmp(argv[1], pattern.name) != 0) continue;
    cpu_budget_ns = strtoul(argv[2], nullptr, 10) * 1'000'000;
    pattern.run();
    return 0;
  }
  static_cast<void>(fputs("usage: patterns NAME MILLISECONDS [LIBRARY]\n", stderr));
  return 2;
}
