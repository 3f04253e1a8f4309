#pragma once

#include <seccomp.h>
#include <sys/types.h>

#include <cerrno>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace test {

using Arguments = std::vector<std::string>;

Arguments operator+(Arguments left, const Arguments& right);

struct Finished {
  int status = 0;  // as a shell reports it
  std::string out;
  std::string err;
};

// A child in its own process group, which is killed if the test leaves it behind. Every wait
// throws after a generous time. Without `before_exec`, the constructor waits for the exec.
class Process {
 public:
  explicit Process(const Arguments& arguments, const std::function<void()>& before_exec = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] std::string pid_text() const { return std::to_string(pid_); }
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;
  [[nodiscard]] bool is_running();

  // Waits until `text` is on standard output or standard error.
  void wait_for(const std::string& text);
  void send_line() const;
  void signal(int number) const;
  // Sends SIGSTOP, and waits until every thread has stopped: the signal alone leaves them time.
  void pause() const;
  // Closes the child's input, and waits for its exit.
  Finished finish();

 private:
  pid_t pid_;
  int in_ = -1;
  int out_;
  int err_;
  std::optional<int> status_;
};

Finished run(const Arguments& arguments, const std::function<void()>& before_exec = {});
Finished shell(const std::string& script);
void wait_until(const std::function<bool()>& condition, const std::string& what);

// A new folder, which is the current one while this lives. Another is XDG_CACHE_HOME meanwhile, so
// that the binaries which `record` keeps reach neither the user nor a later test.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

 private:
  std::string path_;
  std::string previous_;
  std::optional<std::string> previous_cache_;
};

std::string read_file(const std::string& path);
void write_file(const std::string& path, const std::string& bytes);
std::vector<std::string> split(const std::string& text, char separator);

bool has_watchpoints();

// These change the calling process, so they are for `before_exec`.
void become_nobody();
// Makes a system call fail with `error`; with `only_if`, just where its argument matches that.
void block_system_call(int number, int error = EPERM,
                       const std::optional<scmp_arg_cmp>& only_if = {});

}  // namespace test
