// The finder reads this process's own maps, and is told of only some of their changes.
#include "capture/sideband/remap_finder.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "rings/shared_memory.h"
#include "support/catch.h"
#include "system/procfs.h"

using namespace addrtop;

namespace {

struct OwnMaps {
  OwnMaps() {
    REQUIRE(view != MAP_FAILED);
    read_mappings(pid, [this](ProcessEvent& mapping) { known.follow(mapping); });
  }
  OwnMaps(const OwnMaps&) = delete;
  OwnMaps& operator=(const OwnMaps&) = delete;
  ~OwnMaps() { ::munmap(view, size); }

  // Samples the view, and returns whether it loses its name from the last call on.
  bool withdraws_view() {
    finder.notice(pid);
    finder.notice(pid, address);
    std::vector<ProcessEvent> events;
    time += 10;
    finder.find(time, true, events);
    return std::ranges::any_of(events, [this](const ProcessEvent& event) {
      return event.kind == ProcessEvent::Kind::unmapped && event.time == time - 9 &&
             address - event.start < event.length;
    });
  }

  void move_memory_over_view() const {
    void* block = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(::mremap(block, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, view) == view);
  }

  u32 pid = static_cast<u32>(::getpid());
  std::size_t size = 4 * rings::page_size();
  rings::UniqueFd file{::memfd_create("view", MFD_CLOEXEC)};
  void* view = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  u64 address = reinterpret_cast<u64>(view);
  u64 time = 0;
  KnownMappings known;
  RemapFinder finder{known};
};

}  // namespace

TEST_CASE("a file's name is withdrawn also while the maps are too costly to read", "[names]") {
  OwnMaps maps;
  // Time hardly passes, so these use up the share of reading.
  for (int round = 0; round < 500; ++round) REQUIRE_FALSE(maps.withdraws_view());
  maps.move_memory_over_view();
  CHECK(maps.withdraws_view());
}

TEST_CASE("where a process moves memory, a file that is gone may have had a successor", "[names]") {
  OwnMaps maps;
  void* unannounced = ::mmap(nullptr, maps.size, PROT_READ, MAP_SHARED, maps.file.get(), 0);
  REQUIRE_FALSE(maps.withdraws_view());
  maps.move_memory_over_view();
  ::munmap(maps.view, maps.size);
  CHECK(maps.withdraws_view());
  maps.size = 0;
  ::munmap(unannounced, 4 * rings::page_size());
}
