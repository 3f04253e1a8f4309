// Touches a known number of pages of the range "arena" in each of its regions.
#include <sys/wait.h>

#include <addrtop/marks.hpp>
#include <iostream>
#include <thread>

#include "fresh_pages.h"

using addrtop::Region;

namespace {

void wait_for_line(const char* word) {
  std::cout << word << std::endl;
  std::cin.ignore(100, '\n');
}

// In a pid namespace a thread must live until a sampler has seen it, which it does if `lingers`.
void run_phases(FreshPages& arena, char* program, bool lingers) {
  const Region outer("outer");
  arena.touch(2);
  {
    const Region inner("inner");
    arena.touch(3);
  }
  arena.touch(4);
  std::thread([&] {
    arena.touch(5);
    const Region own("worker");
    arena.touch(7);
    if (lingers) wait_for_line("touched");
  }).join();
  if (lingers) return;
  if (::fork() == 0) {
    arena.touch(10);
    ::execl(program, program, "again", nullptr);
  }
  ::wait(nullptr);
}

// Long enough for the log to stop keeping history.
void go_idle() {
  std::this_thread::sleep_for(std::chrono::milliseconds(1100));
  const Region passing("passing");
}

}  // namespace

int main(int /*count*/, char** arguments) {
  const std::string mode = arguments[1];
  FreshPages arena(100);
  const addrtop::NamedRange name(arena.start(), arena.size(), "arena");
  if (mode == "again") {
    arena.touch(1);
    return 0;
  }
  if (mode == "late") go_idle();
  const Region whole("whole", ADDRTOP_WHOLE_PROCESS);
  if (mode == "late" || mode == "contained" || mode == "flood") wait_for_line("ready");
  for (int i = 0; mode == "flood" && i < 50'000; ++i) const Region brief("brief");
  run_phases(arena, arguments[0], mode == "contained");
  if (mode == "flood") wait_for_line("touched");
}
