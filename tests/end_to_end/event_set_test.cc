// The C interface, through the shared library. A breakpoint counts the writes to a variable
// exactly.
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <barrier>
#include <cmath>
#include <cstring>
#include <thread>

#include "support/addrtop.h"
#include "support/event_sets.h"

using namespace test;

namespace {

volatile std::uint32_t counted_variable;

std::string variable_writes() {
  return "mem:" + hex(reinterpret_cast<std::uintptr_t>(&counted_variable)) + "/4:w:u";
}

void write_variable(std::uint32_t times) {
  for (std::uint32_t i = 0; i < times; ++i) counted_variable = i;
}

int status_of_child(const std::function<bool()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    ::_exit(work() ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

// Without Catch2, for a child.
bool counts_own_writes() {
  addrtop_event_set* set = nullptr;
  std::vector<addrtop_count> counts = blank_counts(1);
  addrtop_event_set_create(nullptr, 0, &set);
  addrtop_event_set_add(set, variable_writes().c_str());
  addrtop_event_set_start(set);
  write_variable(9);
  return addrtop_event_set_stop(set, counts.data(), 1) == ADDRTOP_OK && counts[0].count == 9;
}

}  // namespace

TEST_CASE("an event set reads, accumulates, resets, stops and starts again", "[library]") {
  NEEDS_ROOT();
  const std::uint32_t flags = GENERATE(0U, 0U + ADDRTOP_MULTIPLEX);
  const std::uint32_t kind = GENERATE(0U + ADDRTOP_TARGET_THREADS, 0U + ADDRTOP_TARGET_PROCESSES);
  const OwnedSet set("task-clock," + variable_writes(), kind, {}, flags);
  write_variable(1000);
  REQUIRE_OK(addrtop_event_set_start(set));
  write_variable(10);
  CHECK(set.read()[1].count == 10);
  write_variable(5);
  CHECK(set.read()[1].value == 15);

  std::vector<addrtop_count> sums = blank_counts(2);
  REQUIRE_OK(addrtop_event_set_accumulate(set, sums.data(), 2));
  write_variable(100);
  REQUIRE_OK(addrtop_event_set_reset(set));
  write_variable(7);
  REQUIRE_OK(addrtop_event_set_accumulate(set, sums.data(), 2));
  CHECK(sums[1].count == 22);
  CHECK(sums[1].measured == 1);
  CHECK(sums[1].flags == ADDRTOP_COUNT_HAS_VALUE);
  CHECK(sums[0].count > 0);

  write_variable(3);
  std::vector<addrtop_count> last = blank_counts(2);
  REQUIRE_OK(addrtop_event_set_stop(set, last.data(), 2));
  write_variable(50);
  CHECK(last[1].count == 3);
  CHECK(set.read()[1].count == 3);

  REQUIRE_OK(addrtop_event_set_start(set));
  write_variable(2);
  CHECK(set.read()[1].count == 2);
  REQUIRE_OK(addrtop_event_set_stop(set, nullptr, 0));
  REQUIRE_OK(addrtop_event_set_remove(set, "task-clock"));
  REQUIRE_OK(addrtop_event_set_start(set));
  write_variable(4);
  CHECK(set.read().at(0).count == 4);
}

TEST_CASE("an event set counts its target and nobody else", "[library]") {
  NEEDS_ROOT();
  std::barrier step(2);
  std::uint32_t other_tid = 0;
  std::jthread other([&] {
    other_tid = static_cast<std::uint32_t>(::gettid());
    step.arrive_and_wait();
    step.arrive_and_wait();
    write_variable(20);
  });
  step.arrive_and_wait();
  const OwnedSet mine(variable_writes());
  const OwnedSet theirs(variable_writes(), ADDRTOP_TARGET_THREADS, {other_tid, other_tid});
  const OwnedSet process(variable_writes(), ADDRTOP_TARGET_PROCESSES);
  for (const OwnedSet* set : {&mine, &theirs, &process}) CHECK(addrtop_event_set_start(*set) == 0);
  step.arrive_and_wait();
  other.join();
  write_variable(1);
  std::thread(write_variable, 300).join();
  status_of_child([] { return write_variable(4000), true; });

  CHECK(mine.read()[0].count == 1);
  CHECK(theirs.read()[0].count == 20);
  CHECK(process.read()[0].count == 4321);
}

TEST_CASE("an event set on CPUs adds up their time", "[library]") {
  NEEDS_ROOT();
  const OwnedSet one("cpu-clock", ADDRTOP_TARGET_CPUS, {0});
  const OwnedSet all("cpu-clock", ADDRTOP_TARGET_CPUS);
  const auto cpus = static_cast<double>(::sysconf(_SC_NPROCESSORS_ONLN));
  for (const auto& [set, count] : {std::pair{&one, 1.0}, {&all, cpus}}) {
    const std::uint64_t before = addrtop_real_ns();
    REQUIRE_OK(addrtop_event_set_start(*set));
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    const double value = set->read()[0].value;
    CHECK(value > 19e6 * count);
    CHECK(value < 1.01 * count * static_cast<double>(addrtop_real_ns() - before));
  }
}

TEST_CASE("a ratio has no value until its divisor has counted", "[library]") {
  NEEDS_ROOT();
  constexpr std::size_t pages = 64;
  const auto page_size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  auto* memory = static_cast<volatile char*>(::mmap(
      nullptr, pages * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  const OwnedSet set("major-fault-ratio");
  REQUIRE_OK(addrtop_event_set_start(set));
  for (std::size_t page = 0; page < pages; ++page) memory[page * page_size] = 1;
  REQUIRE_OK(addrtop_event_set_stop(set, nullptr, 0));
  const addrtop_count ratio = set.read()[0];
  CHECK(ratio.divisor >= pages);
  CHECK(ratio.value == static_cast<double>(ratio.count) / static_cast<double>(ratio.divisor));
  REQUIRE_OK(addrtop_event_set_reset(set));
  CHECK(set.read()[0].flags == 0);
  CHECK(std::isnan(set.read()[0].value));
  ::munmap(const_cast<char*>(memory), pages * page_size);
}

TEST_CASE("wrong calls return errors, and change nothing", "[library]") {
  NEEDS_ROOT();
  std::vector<addrtop_count> counts = blank_counts(2);
  std::size_t size = 0;
  for (const addrtop_status status :
       {addrtop_event_set_create(nullptr, 0, nullptr), addrtop_event_set_destroy(nullptr),
        addrtop_event_set_add(nullptr, "cs"), addrtop_event_set_remove(nullptr, "cs"),
        addrtop_event_set_size(nullptr, &size), addrtop_event_set_describe(nullptr, 0, nullptr),
        addrtop_event_set_start(nullptr), addrtop_event_set_read(nullptr, counts.data(), 2),
        addrtop_event_set_accumulate(nullptr, counts.data(), 2), addrtop_event_set_reset(nullptr),
        addrtop_event_set_stop(nullptr, nullptr, 0), addrtop_check_events(nullptr),
        addrtop_list_presets(nullptr, 1, &size), addrtop_list_cpus(nullptr, 0, nullptr),
        addrtop_describe_host(nullptr), addrtop_node_of_address(&size, nullptr)}) {
    CHECK(status == ADDRTOP_ERROR_ARGUMENT);
  }

  const OwnedSet set("");
  CHECK(addrtop_event_set_start(set) == ADDRTOP_ERROR_ORDER);
  for (const char* names : {"cs,page-fautls", "", "{cs", "{cs,{faults}}", "cs:x", "PAPI_NO_SUCH"}) {
    CHECK(addrtop_event_set_add(set, names) == ADDRTOP_ERROR_UNKNOWN_EVENT);
  }
  CHECK_THAT(addrtop_last_error(), contains("PAPI_NO_SUCH"));
  CHECK(set.size() == 0);
  REQUIRE_OK(addrtop_event_set_add(set, "cs faults"));
  CHECK(addrtop_event_set_add(set, "cs") == ADDRTOP_ERROR_ARGUMENT);
  CHECK(addrtop_event_set_remove(set, "cycles") == ADDRTOP_ERROR_NOT_FOUND);
  CHECK(addrtop_event_set_read(set, counts.data(), 2) == ADDRTOP_ERROR_ORDER);
  CHECK(addrtop_event_set_accumulate(set, counts.data(), 2) == ADDRTOP_ERROR_ORDER);
  CHECK(addrtop_event_set_stop(set, nullptr, 0) == ADDRTOP_ERROR_ORDER);

  REQUIRE_OK(addrtop_event_set_start(set));
  CHECK(addrtop_event_set_start(set) == ADDRTOP_ERROR_ORDER);
  CHECK(addrtop_event_set_add(set, "task-clock") == ADDRTOP_ERROR_ORDER);
  CHECK(addrtop_event_set_remove(set, "cs") == ADDRTOP_ERROR_ORDER);
  CHECK(addrtop_event_set_stop(set, counts.data(), 1) == ADDRTOP_ERROR_ARGUMENT);
  CHECK(addrtop_event_set_read(set, nullptr, 2) == ADDRTOP_ERROR_ARGUMENT);
  CHECK(addrtop_event_set_read(set, &counts[1], 2) == ADDRTOP_ERROR_ARGUMENT);
  CHECK_THAT(addrtop_last_error(), contains("'size'"));
  REQUIRE_OK(addrtop_event_set_stop(set, counts.data(), 2));
}

TEST_CASE("a target that cannot be is refused", "[library]") {
  const auto create = [](std::uint32_t kind, std::uint32_t id, std::uint32_t flags = 0) {
    const addrtop_target target{sizeof target, kind, &id, 1};
    addrtop_event_set* set = nullptr;
    const addrtop_status status = addrtop_event_set_create(&target, flags, &set);
    CHECK(set == nullptr);
    return status;
  };
  CHECK(create(77, 1) == ADDRTOP_ERROR_ARGUMENT);
  CHECK(create(ADDRTOP_TARGET_THREADS, 1, 1U << 30) == ADDRTOP_ERROR_ARGUMENT);
  CHECK(create(ADDRTOP_TARGET_THREADS, ~0U) == ADDRTOP_ERROR_ARGUMENT);
  CHECK(create(ADDRTOP_TARGET_PROCESSES, 0x7fffffff) == ADDRTOP_ERROR_NOT_FOUND);
  CHECK(create(ADDRTOP_TARGET_CPUS, 1 << 20) == ADDRTOP_ERROR_NOT_FOUND);
  NEEDS_ROOT();
  const OwnedSet gone("", ADDRTOP_TARGET_THREADS, {0x7fffffff});
  CHECK(addrtop_event_set_add(gone, "cs") == ADDRTOP_ERROR_NOT_FOUND);
}

TEST_CASE("structs from a newer header are understood", "[library]") {
  NEEDS_ROOT();
  struct NewerTarget : addrtop_target {
    std::uint64_t more;
  } target{};
  target.size = sizeof target;
  addrtop_event_set* made = nullptr;
  REQUIRE_OK(addrtop_event_set_create(&target, 0, &made));
  REQUIRE_OK(addrtop_event_set_destroy(made));
  target.more = 1;
  CHECK(addrtop_event_set_create(&target, 0, &made) == ADDRTOP_ERROR_ARGUMENT);

  struct NewerCount : addrtop_count {
    std::uint64_t more = 99;
  };
  std::array<NewerCount, 3> counts{};
  counts[0].size = sizeof(NewerCount);
  const OwnedSet set("cs," + variable_writes());
  REQUIRE_OK(addrtop_event_set_start(set));
  write_variable(6);
  REQUIRE_OK(addrtop_event_set_read(set, counts.data(), 3));
  CHECK(counts[1].count == 6);
  CHECK(counts[1].more == 0);
  CHECK(counts[2].more == 99);
}

TEST_CASE("threads that share a set lose no event between them", "[library][threads]") {
  NEEDS_ROOT();
  const OwnedSet set(variable_writes());
  REQUIRE_OK(addrtop_event_set_start(set));
  std::atomic<std::uint64_t> total = 0;
  std::atomic<bool> is_done = false;
  {
    std::vector<std::jthread> readers(3);
    for (std::jthread& reader : readers) {
      reader = std::jthread([&] {
        std::vector<addrtop_count> sum = blank_counts(1);
        while (!is_done) addrtop_event_set_accumulate(set, sum.data(), 1);
        total += sum[0].count;
      });
    }
    write_variable(3000);
    is_done = true;
  }
  CHECK(total + set.read()[0].count == 3000);
}

TEST_CASE("a child of a busy parent makes its own sets, and leaves the parent's alone",
          "[library]") {
  NEEDS_ROOT();
  const OwnedSet set(variable_writes());
  REQUIRE_OK(addrtop_event_set_start(set));
  const std::jthread busy([&](const std::stop_token& stop) {
    std::vector<addrtop_count> counts = blank_counts(1);
    while (!stop.stop_requested()) {
      addrtop_check_events("PAPI_L2_DCM");
      for (int i = 0; i < 500; ++i) addrtop_event_set_read(set, counts.data(), 1);
    }
  });
  for (int round = 0; round < 10; ++round) {
    CHECK(status_of_child([&] {
            return addrtop_event_set_stop(set, nullptr, 0) == ADDRTOP_ERROR_FORKED &&
                   addrtop_event_set_destroy(set) == ADDRTOP_OK && counts_own_writes();
          }) == 0);
    write_variable(1);
  }
  CHECK(set.read()[0].count == 10);
}

TEST_CASE("a user without privileges counts in user mode, and gets no false 0", "[library]") {
  NEEDS_ROOT();
  SKIP_UNLESS(read_file("/proc/sys/kernel/perf_event_paranoid") == "2\n",
              "kernel.perf_event_paranoid is not 2");
  CHECK(status_of_child([] {
          become_nobody();
          addrtop_event_set* set = nullptr;
          addrtop_event event{};
          event.size = sizeof event;
          addrtop_event_set_create(nullptr, 0, &set);
          return counts_own_writes() && addrtop_event_set_add(set, "page-faults") == ADDRTOP_OK &&
                 addrtop_event_set_describe(set, 0, &event) == ADDRTOP_OK &&
                 event.flags == ADDRTOP_EVENT_IS_USER_ONLY &&
                 addrtop_event_set_add(set, "context-switches") == ADDRTOP_ERROR_PERMISSION;
        }) == 0);
}

TEST_CASE("timers and host inquiry agree with the C library", "[library]") {
  const auto ns_of = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return static_cast<std::uint64_t>(time.tv_sec * 1'000'000'000 + time.tv_nsec);
  };
  for (const auto& [timer, clock] : {std::pair{&addrtop_real_ns, CLOCK_MONOTONIC},
                                     {&addrtop_thread_ns, CLOCK_THREAD_CPUTIME_ID},
                                     {&addrtop_process_ns, CLOCK_PROCESS_CPUTIME_ID}}) {
    const std::uint64_t before = ns_of(clock);
    const std::uint64_t time = timer();
    CHECK((before <= time && time <= ns_of(clock)));
  }

  addrtop_host host{};
  host.size = sizeof host;
  REQUIRE_OK(addrtop_describe_host(&host));
  CHECK(host.cpus == ::sysconf(_SC_NPROCESSORS_ONLN));
  CHECK(host.page_bytes == ::sysconf(_SC_PAGESIZE));
  CHECK_THAT(read_file("/proc/cpuinfo"), contains(host.model));

  addrtop_cache cache{};
  cache.size = sizeof cache;
  std::size_t count = 0;
  CHECK(addrtop_list_caches(1 << 20, &cache, 1, &count) == ADDRTOP_ERROR_NOT_FOUND);
  REQUIRE_OK(addrtop_list_caches(0, &cache, 1, &count));
  if (count != 0) CHECK(cache.line_bytes == ::sysconf(_SC_LEVEL1_DCACHE_LINESIZE));

  SKIP_UNLESS(host.nodes != 0, "this kernel has no NUMA");
  std::uint32_t node = ~0U;
  std::uint32_t distance = 0;
  CHECK(addrtop_node_of_address(nullptr, &node) == ADDRTOP_ERROR_NOT_FOUND);
  REQUIRE_OK(addrtop_node_of_address(&host, &node));
  REQUIRE_OK(addrtop_node_distance(node, node, &distance));
  CHECK(distance == 10);
}

TEST_CASE("the C++ interface counts, throws, and reads without allocating", "[library]") {
  NEEDS_ROOT();
  const Finished finished =
      succeed({paths::workloads_folder + std::string("/counting/cxx_interface")});
  const std::string cpus = std::to_string(::sysconf(_SC_NPROCESSORS_ONLN));
  for (const std::string& line : Arguments{
           "early wrong order of calls: cannot read", "unknown unknown event: ", "'page-faults'",
           "read 30, summed 30, then 12\n", "allocations 0 of 1\n", "left 1 task-clock in ns\n",
           std::string("cpus ").append(cpus).append(" ").append(cpus), "first PAPI_TOT_CYC\n"}) {
    CHECK_THAT(finished.out, contains(line));
  }
  CHECK(finished.err.empty());
}
