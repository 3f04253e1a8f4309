#include "system/command.h"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "model/error.h"
#include "system/invoking_user.h"

namespace addrtop {
namespace {

// The channel carries one byte to the child, and back an errno or, after an exec, its end. The
// errno is negative if the child could not become `user`.
[[noreturn]] void run_child(int channel, std::vector<std::string> arguments, bool output_to_stderr,
                            const std::optional<InvokingUser>& user) {
  char go = 0;
  if (::read(channel, &go, 1) != 1) ::_exit(1);
  // The events stay: the kernel takes them only at an exec that changes the credentials itself.
  if (const int error = user ? -user->become() : 0; error != 0) {
    ::send(channel, &error, sizeof error, MSG_NOSIGNAL);
    ::_exit(1);
  }
  if (output_to_stderr) ::dup2(STDERR_FILENO, STDOUT_FILENO);
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (std::string& argument : arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  const int error = errno;
  ::send(channel, &error, sizeof error, MSG_NOSIGNAL);
  ::_exit(1);
}

}  // namespace

Command::Command(const std::vector<std::string>& arguments, bool output_to_stderr)
    : program_(arguments.at(0)) {
  const auto user = InvokingUser::find();
  runs_as_invoker_ = user.has_value();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    rings::throw_system_error(errno, "socketpair");
  }
  channel_ = rings::UniqueFd(ends[0]);
  const rings::UniqueFd childs_end(ends[1]);
  pid_ = ::fork();
  if (pid_ < 0) rings::throw_system_error(errno, "fork");
  if (pid_ == 0) {
    channel_.reset();
    run_child(childs_end.get(), arguments, output_to_stderr, user);
  }
  // If our parent left this ignored, the kernel would discard the child's status.
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

Command::~Command() {
  if (is_started() || exit_status_) return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Command::load() {
  if (::ptrace(PTRACE_SEIZE, pid_, 0, PTRACE_O_TRACEEXEC) != 0) {
    throw failure(
        fmt::format("cannot hold {} at its start: ptrace: {}", program_, errno_text(errno)),
        "start it yourself and use -p, or watch an address");
  }
  tell_to_exec();
  int status = 0;
  // A signal that arrives first also stops a traced child, and is passed on.
  while (::waitpid(pid_, &status, 0) == pid_ && WIFSTOPPED(status) &&
         status >> 16 != PTRACE_EVENT_EXEC) {
    ::ptrace(PTRACE_CONT, pid_, 0, status >> 16 == 0 ? WSTOPSIG(status) : 0);
  }
  if (!WIFSTOPPED(status)) exit_status_ = 1;
  check_exec();
  state_ = State::loaded;
}

void Command::start() {
  if (state_ == State::loaded) {
    ::ptrace(PTRACE_DETACH, pid_, 0, 0);
  } else {
    tell_to_exec();
    check_exec();
  }
  state_ = State::started;
}

void Command::tell_to_exec() {
  if (::send(channel_.get(), "g", 1, MSG_NOSIGNAL) != 1) {
    throw failure(program_ + " was stopped before it could start", "run it again");
  }
}

void Command::check_exec() {
  int error = 0;
  if (::recv(channel_.get(), &error, sizeof error, MSG_WAITALL) != sizeof error) return;
  if (error < 0 || (error == EACCES && runs_as_invoker_)) {
    throw failure(fmt::format("cannot run {} as the user who called sudo: {}", program_,
                              errno_text(std::abs(error))),
                  "name a program that this user may run, or run it as root: sudo env -u SUDO_UID "
                  "addrtop ...");
  }
  throw failure(fmt::format("cannot run {}: {}", program_, errno_text(error)),
                error == ENOENT ? "check the name; a program in this folder needs ./ before it"
                                : "name a file that is an executable program");
}

void Command::wait_until_exited() const {
  siginfo_t ending{};
  if (!exit_status_)
    TEMP_FAILURE_RETRY(::waitid(P_PID, static_cast<id_t>(pid_), &ending, WEXITED | WNOWAIT));
}

std::optional<int> Command::exit_status() {
  siginfo_t ending{};
  if (!exit_status_ &&
      ::waitid(P_PID, static_cast<id_t>(pid_), &ending, WEXITED | WNOHANG | WNOWAIT) == 0 &&
      ending.si_pid != 0)
    last_status_ = process_status(pid());
  int status = 0;
  rusage used{};
  if (!exit_status_ && ::wait4(pid_, &status, WNOHANG, &used) == pid_) {
    for (const timeval& time : {used.ru_utime, used.ru_stime})
      cpu_time_ +=
          static_cast<u64>(time.tv_sec) * ns_per_second + static_cast<u64>(time.tv_usec) * 1000;
    exit_status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return exit_status_;
}

}  // namespace addrtop
