// operations COUNT FLAGS [wait]: has the emulated PMU execute the known operations. The first half
// runs on CPU 0 in the main thread, the second on CPU 1 in a new one. Every 100th has the FLAGS.
// It prints the two tids; with "wait" it prints "ready", and works after a line on standard input.
#include <fcntl.h>
#include <sched.h>

#include <iostream>
#include <thread>
#include <vector>

#include "workloads/known_operations.h"

namespace {

void execute(unsigned cpu, std::uint64_t first, std::uint64_t last, std::uint32_t flags) {
  cpu_set_t set{};
  CPU_SET(cpu, &set);
  ::sched_setaffinity(0, sizeof set, &set);
  std::cout << "tid " << ::gettid() << std::endl;
  std::vector<emulated_op> ops;
  for (std::uint64_t index = first; index < last; ++index) {
    ops.push_back(known::operation(index));
    if (index % 100 == 1) ops.back().flags = flags;
  }
  const int device = ::open(EMULATED_PMU_DEVICE, O_WRONLY);
  const std::size_t size = ops.size() * sizeof(emulated_op);
  if (::write(device, ops.data(), size) != static_cast<ssize_t>(size)) {
    std::perror(EMULATED_PMU_DEVICE);
    ::_exit(1);
  }
  ::close(device);
}

}  // namespace

int main(int argc, char** argv) {
  const std::uint64_t count = std::stoull(argv[1]);
  const auto flags = static_cast<std::uint32_t>(std::stoul(argv[2]));
  if (argc > 3) std::cout << "ready" << std::endl;
  // Each line is one round.
  for (bool again = true; again && (argc == 3 || std::cin.get() != EOF); again = argc > 3) {
    execute(0, 0, count / 2, flags);
    std::thread(execute, 1, count / 2, count, flags).join();
    std::cout << "done" << std::endl;
  }
}
