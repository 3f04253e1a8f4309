// operations COUNT FLAGS [MODE [NUMBER]]: has the emulated PMU execute the known operations. The
// first half runs on CPU 0 in the main thread, the second on CPU 1 in a new one. Every 100th has
// the FLAGS. It prints the two tids. The modes:
//   wait    prints "ready", and works after each line on standard input, beside NUMBER idle threads
//   spin    after such a line, works on CPU 1 for ever, and lets no ordinary task have that CPU
//   switch  executes nothing, and makes NUMBER context switches on each CPU
#include <fcntl.h>
#include <sched.h>

#include <ctime>
#include <iostream>
#include <thread>
#include <vector>

#include "workloads/known_operations.h"

namespace {

void move_to(unsigned cpu) {
  cpu_set_t set{};
  CPU_SET(cpu, &set);
  ::sched_setaffinity(0, sizeof set, &set);
}

// Closing the device empties PEBS's buffer, so `for_ever` leaves it open.
void execute(unsigned cpu, std::uint64_t first, std::uint64_t last, std::uint32_t flags,
             bool for_ever) {
  move_to(cpu);
  std::cout << "tid " << ::gettid() << std::endl;
  std::vector<emulated_op> ops;
  for (std::uint64_t index = first; index < last; ++index) {
    ops.push_back(known::operation(index));
    if (index % 100 == 1) ops.back().flags = flags;
  }
  const int device = ::open(EMULATED_PMU_DEVICE, O_WRONLY);
  const std::size_t size = ops.size() * sizeof(emulated_op);
  do {
    if (::write(device, ops.data(), size) != static_cast<ssize_t>(size)) {
      std::perror(EMULATED_PMU_DEVICE);
      ::_exit(1);
    }
    for (const std::clock_t end = std::clock() + CLOCKS_PER_SEC / 10;
         for_ever && std::clock() < end;) {
    }
  } while (for_ever);
  ::close(device);
}

}  // namespace

int main(int argc, char** argv) {
  const std::uint64_t count = std::stoull(argv[1]);
  const auto flags = static_cast<std::uint32_t>(std::stoul(argv[2]));
  const std::string mode = argc > 3 ? argv[3] : "";
  const std::uint64_t number = argc > 4 ? std::stoull(argv[4]) : 0;
  if (mode == "switch") {
    for (std::uint64_t turn = 0; turn < number; ++turn) move_to(turn % 2);
    return 0;
  }
  for (std::uint64_t thread = 0; thread < number; ++thread) std::thread(::pause).detach();
  if (!mode.empty()) std::cout << "ready" << std::endl;
  // Each line is one round.
  for (bool again = true; again && (mode.empty() || std::cin.get() != EOF); again = !mode.empty()) {
    if (mode == "spin") {
      move_to(1);
      const sched_param priority{.sched_priority = 1};
      ::sched_setscheduler(0, SCHED_FIFO, &priority);
      execute(1, 0, count, flags, true);
    }
    execute(0, 0, count / 2, flags, false);
    std::thread(execute, 1, count / 2, count, flags, false).join();
    std::cout << "done" << std::endl;
  }
}
