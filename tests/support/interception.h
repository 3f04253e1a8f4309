#pragma once

#include <array>
#include <cstdint>

#include "rings/unique_fd.h"
#include "support/process.h"

// Stops a program at its system calls through seccomp, so that a test can fail one or kill it
// there. Unlike ptrace and LD_PRELOAD, that also works on a sanitized build.
namespace test {

enum class Call { open, read, map, attach, write, sync, name, uring, exit };

std::string name_of(Call call);

struct Interception {
  Call call;
  long number;
  std::array<std::uint64_t, 6> arguments;
};

struct Ruling {
  int error = 0;          // the call fails with this, if it is not 0
  bool is_short = false;  // a write takes only half of its bytes
};

// The judge hears of the calls that the program's own process makes from main() on, while each
// waits. It is spared those of the loader and of a sanitizer, mappings of plain memory, messages,
// and reads and writes of anything but a file.
class InterceptedProcess {
 public:
  using Judge = std::function<Ruling(const Interception&)>;

  explicit InterceptedProcess(const Arguments& arguments);

  [[nodiscard]] Process& process() { return *process_; }
  // Returns when the program has exited.
  void serve(const Judge& judge);
  // Lets the descendants that it has left go on until `is_done`.
  void serve_until(const std::function<bool()>& is_done);

 private:
  void serve_one(const Judge& judge);
  [[nodiscard]] bool is_own_call(unsigned tid, std::uint64_t instruction) const;
  [[nodiscard]] bool is_on_a_file(std::uint64_t fd) const;
  [[nodiscard]] addrtop::rings::UniqueFd copy_of(std::uint64_t fd) const;
  [[nodiscard]] long write_half(const Interception& write) const;
  void find_libraries();

  std::optional<Process> process_;
  addrtop::rings::UniqueFd handle_;
  addrtop::rings::UniqueFd listener_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> libraries_;  // empty before main()
};

}  // namespace test
