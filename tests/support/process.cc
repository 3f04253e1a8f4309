#include "support/process.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

namespace test {
namespace {

int capture_file() {
  const int fd = ::memfd_create("captured", MFD_CLOEXEC);
  // Several processes write to it.
  ::fcntl(fd, F_SETFL, O_APPEND);
  return fd;
}

std::string read_descriptor(int fd) { return read_file("/proc/self/fd/" + std::to_string(fd)); }

}  // namespace

Arguments operator+(Arguments left, const Arguments& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Process::Process(const Arguments& arguments, const std::function<void()>& before_exec)
    : out_(capture_file()), err_(capture_file()) {
  std::array<int, 2> input{};
  std::array<int, 2> until_exec{};
  if (::pipe2(input.data(), O_CLOEXEC) != 0 || ::pipe2(until_exec.data(), O_CLOEXEC) != 0)
    throw std::runtime_error("no pipe");
  std::vector<char*> argv;
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);
  pid_ = ::fork();
  if (pid_ == 0) {
    ::setsid();
    ::dup2(input[0], STDIN_FILENO);
    ::dup2(out_, STDOUT_FILENO);
    ::dup2(err_, STDERR_FILENO);
    for (const int number : {SIGPIPE, SIGINT}) static_cast<void>(std::signal(number, SIG_DFL));
    // Opened first: another user may be unable to reach the build folder.
    const int program = ::open(argv[0], O_PATH | O_CLOEXEC);
    if (before_exec) before_exec();
    if (arguments[0].starts_with('/')) ::fexecve(program, argv.data(), environ);
    ::execvp(argv[0], argv.data());
    ::_exit(127);
  }
  ::close(input[0]);
  in_ = input[1];
  // Or a test could sample or signal a copy of itself. `before_exec` may be waiting for the test.
  ::close(until_exec[1]);
  for (char none = 0; !before_exec && ::read(until_exec[0], &none, 1) < 0 && errno == EINTR;) {
  }
  ::close(until_exec[0]);
}

Process::~Process() {
  // A child that has only just been forked has no group yet.
  if (!status_) ::kill(pid_, SIGKILL);
  ::kill(-pid_, SIGKILL);
  if (!status_) ::waitpid(pid_, nullptr, 0);
  for (const int fd : {in_, out_, err_}) ::close(fd);
}

std::string Process::out() const { return read_descriptor(out_); }
std::string Process::err() const { return read_descriptor(err_); }

bool Process::is_running() {
  int status = 0;
  if (!status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return !status_;
}

void Process::wait_for(const std::string& text) {
  const auto has_appeared = [&] { return (out() + err()).find(text) != std::string::npos; };
  wait_until([&] { return !is_running() || has_appeared(); }, text);
  if (!has_appeared()) throw std::runtime_error("exited without saying '" + text + "': " + err());
}

void Process::send_line() const {
  if (::write(in_, "\n", 1) != 1) throw std::runtime_error("the child reads no more: " + err());
}

void Process::signal(int number) const { ::kill(pid_, number); }

void Process::pause() const {
  signal(SIGSTOP);
  siginfo_t change{};
  ::waitid(P_PID, static_cast<id_t>(pid_), &change, WSTOPPED | WEXITED | WNOWAIT);
}

Finished Process::finish() {
  ::close(std::exchange(in_, -1));
  wait_until([this] { return !is_running(); }, "a child's exit");
  return {status_.value(), out(), err()};
}

Finished run(const Arguments& arguments, const std::function<void()>& before_exec) {
  return Process(arguments, before_exec).finish();
}

Finished shell(const std::string& script) { return run({"sh", "-c", script}); }

void wait_until(const std::function<bool()>& condition, const std::string& what) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 120s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("gave up waiting for " + what);
    std::this_thread::sleep_for(3ms);
  }
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / "addrtop-test-XXXXXX"),
      previous_(std::filesystem::current_path()) {
  if (::mkdtemp(path_.data()) == nullptr) throw std::runtime_error("no scratch folder");
  std::filesystem::permissions(path_, std::filesystem::perms::all);
  std::filesystem::current_path(path_);
  if (const char* cache = ::secure_getenv("XDG_CACHE_HOME")) previous_cache_ = cache;
  std::filesystem::create_directory(path_ + ".cache");
  ::setenv("XDG_CACHE_HOME", (path_ + ".cache").c_str(), 1);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::current_path(previous_, ignored);
  std::filesystem::remove_all(path_, ignored);
  std::filesystem::remove_all(path_ + ".cache", ignored);
  previous_cache_ ? ::setenv("XDG_CACHE_HOME", previous_cache_->c_str(), 1)
                  : ::unsetenv("XDG_CACHE_HOME");
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) pieces.push_back(piece);
  return pieces;
}

bool has_watchpoints() {
  static int watched = 0;
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = PERF_TYPE_BREAKPOINT;
  attr.bp_type = HW_BREAKPOINT_W;
  attr.bp_addr = reinterpret_cast<std::uintptr_t>(&watched);
  attr.bp_len = sizeof watched;
  const long event = ::syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
  return event >= 0 && ::close(static_cast<int>(event)) == 0;
}

void become_nobody() {
  constexpr uid_t nobody = 65534;
  if (::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 || ::setuid(nobody) != 0) ::_exit(126);
}

void block_system_call(int number, int error, const std::optional<scmp_arg_cmp>& only_if) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(static_cast<unsigned>(error)), number,
                         only_if ? 1 : 0, only_if ? &*only_if : nullptr);
  if (seccomp_load(filter) != 0) ::_exit(126);
}

}  // namespace test
