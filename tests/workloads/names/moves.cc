// Memory that changes without an announcement by the kernel. Each mode tells the names that its
// faults must get.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include <csetjmp>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "truth.h"

namespace {

const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
constexpr int writable = PROT_READ | PROT_WRITE;

char* checked(void* start) {
  if (start == MAP_FAILED) std::abort();
  return static_cast<char*>(start);
}

char* map_memory(std::size_t size, char* at = nullptr, int protection = writable) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0);
  return checked(mmap(at, size, protection, flags, -1, 0));
}

int file_of_size(const char* name, std::size_t size) {
  const int file = open(name, O_RDWR | O_CREAT, 0600);
  if (ftruncate(file, static_cast<off_t>(size)) != 0) std::abort();
  return file;
}

char* map_file(int file, std::size_t size, char* at = nullptr) {
  return checked(mmap(at, size, writable, MAP_SHARED | (at != nullptr ? MAP_FIXED : 0), file, 0));
}

// Each fault of the run has an address of its own.
char* own_byte_in(char* start) {
  static std::size_t count = 0;
  return start + 1001 + 2 * count++;
}

void touch(char* start, const char* name) {
  volatile char* place = own_byte_in(start);
  *place = 1, tell(place, name, name, "", 0);
}

// The page between two others, so that it cannot grow in place.
char* fenced_page() { return map_memory(3 * page, nullptr, PROT_NONE) + page; }

void move_memory() {
  const std::size_t size = 4096 * page;
  const int gone = file_of_size("gone.db", 2 * size);
  const int kept = file_of_size("kept.db", size);
  const auto leave_hole = [&] { munmap(map_file(gone, 2 * size), 2 * size); };

  // The kernel chooses the highest hole that is large enough.
  char* block = map_memory(page, fenced_page());
  leave_hole();
  touch(checked(mremap(block, page, size, MREMAP_MAYMOVE)) + size / 2, "[anon]");

  block = map_file(kept, page, fenced_page());
  leave_hole();
  touch(checked(mremap(block, page, size, MREMAP_MAYMOVE)) + size / 2, "kept.db");

  // In place, over where the other file was.
  for (const bool is_file : {false, true}) {
    block = map_file(gone, size);
    is_file ? map_file(kept, page, block) : map_memory(page, block);
    munmap(block + page, size - page);
    touch(checked(mremap(block, page, size, 0)) + size / 2, is_file ? "kept.db" : "[anon]");
  }

  char* place = map_file(gone, size);
  block = map_file(kept, page, fenced_page());
  checked(mremap(block, page, 2 * page, MREMAP_MAYMOVE | MREMAP_FIXED, place + page));
  touch(place, "gone.db");
  touch(place + 2 * page, "kept.db");
  touch(place + 3 * page, "gone.db");

  // A call that fails changes nothing.
  block = map_memory(page, place + 8 * page);
  if (mremap(block, page, 2 * page, 0) != MAP_FAILED) std::abort();
  touch(block + page, "gone.db");
}

sigjmp_buf after_fault;

void touch_nothing(char* start) {
  volatile char* place = own_byte_in(start);
  if (sigsetjmp(after_fault, 1) == 0) *place = 1;
  tell(place, "", "", "", 0);
}

void touch_removed_memory() {
  std::signal(SIGSEGV, [](int /*number*/) { siglongjmp(after_fault, 1); });
  const int gone = file_of_size("gone.db", 4 * page);
  char* block = map_file(gone, page, fenced_page());
  munmap(block, page);
  touch_nothing(block);

  block = map_file(gone, 4 * page);
  checked(mremap(block, 4 * page, page, 0));
  touch_nothing(block + 2 * page);

  block = map_file(gone, page, fenced_page());
  checked(mremap(block, page, 4 * page, MREMAP_MAYMOVE));
  touch_nothing(block);

  const int segment = shmget(IPC_PRIVATE, page, 0600);
  block = checked(shmat(segment, nullptr, 0));
  shmctl(segment, IPC_RMID, nullptr);
  shmdt(block);
  touch_nothing(block);
}

// As glibc does under glibc.malloc.hugetlb=1, but by advice that every kernel takes.
void grow_advised_heap() {
  for (int round = 0; round < 4; ++round) {
    auto* piece = static_cast<char*>(sbrk(static_cast<std::intptr_t>(16 * page)));
    madvise(piece, 16 * page, MADV_DONTFORK);
    touch(piece + page, "[heap]");
  }
}

// The mapping ends with a huge page, as glibc's pieces of the heap do.
void adjoin_heap() {
  constexpr std::uintptr_t huge_page = 2 << 20;
  auto* end = static_cast<char*>(sbrk(static_cast<std::intptr_t>(16 * page))) + 16 * page;
  end += -reinterpret_cast<std::uintptr_t>(end) % page;
  touch(end - 2 * page, "[heap]");
  const std::size_t size = huge_page - reinterpret_cast<std::uintptr_t>(end) % huge_page;
  // Without a reserve of swap, the kernel does not merge it with the heap.
  touch(checked(mmap(end, size, writable,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0)),
        "[anon]");
}

void share_unlinked_file() {
  const int file = file_of_size("segment", page);
  touch(map_file(file, page), "segment");
  unlink("segment");
  touch(map_file(file, page), "segment");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc > 1 ? argv[1] : "";
  if (mode == "moved") move_memory();
  if (mode == "removed") touch_removed_memory();
  if (mode == "heap") grow_advised_heap();
  if (mode == "adjoin") adjoin_heap();
  if (mode == "shared") share_unlinked_file();
}
