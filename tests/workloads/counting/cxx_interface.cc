// Uses the C++ interface, and prints what it got. It is a program of its own because the public
// addrtop::Error and addrtop::Target cannot share a source file with the internal ones, and because
// it counts allocations.
#include <addrtop/addrtop.hpp>
#include <array>
#include <cstdlib>
#include <iostream>
#include <sstream>

namespace {

std::size_t allocations = 0;
volatile std::uint32_t watched;

void write_watched(std::uint32_t times) {
  for (std::uint32_t i = 0; i < times; ++i) watched = i;
}

template <typename Action>
void print_failure(const char* name, const Action& action) {
  try {
    action();
  } catch (const addrtop::Error& error) {
    std::cout << name << ' ' << addrtop_status_text(error.code()) << ": " << error.what() << '\n';
  }
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

int main() {
  std::ostringstream writes;
  writes << "mem:0x" << std::hex << reinterpret_cast<std::uintptr_t>(&watched) << "/4:w:u";
  addrtop::EventSet plain(writes.str() + ",task-clock");
  addrtop::EventSet mixed("major-fault-ratio,task-clock", addrtop::Target::this_process(),
                          ADDRTOP_MULTIPLEX);
  print_failure("early", [&] { static_cast<void>(plain.read()); });
  print_failure("unknown", [&] { plain.add("page-fautls"); });

  std::array<addrtop::Count, 2> counts;
  std::array<addrtop::Count, 2> sums;
  plain.start();
  mixed.start();
  const std::size_t before = allocations;
  write_watched(30);
  mixed.read(counts);
  plain.read(counts);
  plain.accumulate(sums);
  write_watched(12);
  const std::size_t during = allocations - before;
  std::cout << "read " << counts[0].count << ", summed " << sums[0].count << ", then "
            << plain.stop()[0].count << "\nallocations " << during << " of " << (before > 0)
            << '\n';

  plain.remove(writes.str());
  std::cout << "left " << plain.size() << ' ' << plain.describe(0).name << " in "
            << plain.describe(0).unit << "\ncpus " << addrtop::list_cpus().size() << ' '
            << addrtop::describe_host().cpus << "\nfirst " << addrtop::list_presets()[0].papi_name
            << '\n';
}
