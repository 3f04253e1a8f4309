#include "support/interception.h"

#include <fcntl.h>
#include <poll.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <chrono>
#include <map>

namespace test {
namespace {

using ::addrtop::rings::checked_fd;
using ::addrtop::rings::UniqueFd;

const std::map<long, Call> intercepted_calls{{SCMP_SYS(openat), Call::open},
                                             {SYS_openat2, Call::open},
                                             {SCMP_SYS(read), Call::read},
                                             {SCMP_SYS(mmap), Call::map},
                                             {SCMP_SYS(perf_event_open), Call::attach},
                                             {SCMP_SYS(bpf), Call::attach},
                                             {SCMP_SYS(ioctl), Call::attach},
                                             {SCMP_SYS(write), Call::write},
                                             {SCMP_SYS(pwrite64), Call::write},
                                             {SCMP_SYS(fsync), Call::sync},
                                             {SCMP_SYS(fdatasync), Call::sync},
                                             {SCMP_SYS(renameat), Call::name},
                                             {SCMP_SYS(renameat2), Call::name},
                                             {SCMP_SYS(linkat), Call::name},
                                             {SCMP_SYS(io_uring_setup), Call::uring},
                                             {SCMP_SYS(io_uring_enter), Call::uring},
                                             {SCMP_SYS(exit_group), Call::exit}};

// Tells the parent the listener's number, and waits until it has been fetched.
void install_filter(int channel) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (const auto& entry : intercepted_calls)
    seccomp_rule_add(filter, SCMP_ACT_NOTIFY, static_cast<int>(entry.first), 0);
  // The first thing that main() does.
  const std::array<scmp_arg_cmp, 2> start{
      {{0, SCMP_CMP_EQ, STDIN_FILENO, 0}, {1, SCMP_CMP_EQ, F_GETFD, 0}}};
  seccomp_rule_add_array(filter, SCMP_ACT_NOTIFY, SCMP_SYS(fcntl), start.size(), start.data());
  int listener = seccomp_load(filter) == 0 ? seccomp_notify_fd(filter) : -1;
  ::send(channel, &listener, sizeof listener, 0);
  ::recv(channel, &listener, 1, 0);
}

}  // namespace

std::string name_of(Call call) {
  return std::array{"open", "read", "map", "attach", "write", "sync", "name", "uring", "exit"}.at(
      static_cast<std::size_t>(call));
}

InterceptedProcess::InterceptedProcess(const Arguments& arguments) {
  std::array<int, 2> ends{-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  const UniqueFd ours = checked_fd(ends[0], "socketpair");
  UniqueFd theirs(ends[1]);
  process_.emplace(arguments, [&theirs] { install_filter(theirs.get()); });
  theirs.reset();
  handle_ = checked_fd(::syscall(SYS_pidfd_open, process_->pid(), 0), "pidfd_open");
  int number = -1;
  ::recv(ours.get(), &number, sizeof number, MSG_WAITALL);
  if (number < 0) throw std::runtime_error("seccomp gives no listener");
  listener_ = copy_of(static_cast<std::uint64_t>(number));
  ::send(ours.get(), "g", 1, 0);
}

void InterceptedProcess::serve(const Judge& judge) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (process_->is_running()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("it hangs, after saying: " + process_->err());
    std::array<pollfd, 2> watched{{{listener_.get(), POLLIN, 0}, {handle_.get(), POLLIN, 0}}};
    ::poll(watched.data(), watched.size(), 1000);
    if ((watched[0].revents & POLLIN) != 0) serve_one(judge);
  }
}

void InterceptedProcess::serve_until(const std::function<bool()>& is_done) {
  wait_until(
      [&] {
        for (pollfd asked{listener_.get(), POLLIN, 0};
             ::poll(&asked, 1, 1) == 1 && (asked.revents & POLLIN) != 0;) {
          serve_one([](const Interception& /*call*/) { return Ruling(); });
        }
        return is_done();
      },
      "what the program has left running");
}

void InterceptedProcess::serve_one(const Judge& judge) {
  seccomp_notif request{};
  if (::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &request) != 0) return;
  seccomp_notif_resp response{request.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
  const auto known = intercepted_calls.find(request.data.nr);
  if (known == intercepted_calls.end()) {
    if (libraries_.empty()) find_libraries();
  } else if (is_own_call(request.pid, request.data.instruction_pointer)) {
    Interception made{known->second, request.data.nr, {}};
    std::ranges::copy(request.data.args, made.arguments.begin());
    const bool moves_bytes = made.call == Call::read || made.call == Call::write;
    const bool is_spared = (moves_bytes && !is_on_a_file(made.arguments[0])) ||
                           (made.call == Call::map && static_cast<int>(made.arguments[4]) < 0);
    const Ruling ruling = is_spared ? Ruling() : judge(made);
    if (ruling.error != 0) response = {request.id, 0, -ruling.error, 0};
    if (ruling.is_short) response = {request.id, write_half(made), 0, 0};
  }
  ::ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void InterceptedProcess::find_libraries() {
  for (const std::string& line :
       split(read_file("/proc/" + process_->pid_text() + "/maps"), '\n')) {
    if (line.find("/libc.so") == std::string::npos && line.find("/liburing") == std::string::npos)
      continue;
    libraries_.emplace_back(std::stoull(line, nullptr, 16),
                            std::stoull(line.substr(line.find('-') + 1), nullptr, 16));
  }
}

bool InterceptedProcess::is_own_call(unsigned tid, std::uint64_t instruction) const {
  const auto holds_it = [instruction](const auto& range) {
    return instruction >= range.first && instruction < range.second;
  };
  return std::ranges::any_of(libraries_, holds_it) &&
         ::syscall(SYS_tgkill, process_->pid(), tid, 0) == 0;
}

bool InterceptedProcess::is_on_a_file(std::uint64_t fd) const {
  const std::string link = "/proc/" + process_->pid_text() + "/fd/" + std::to_string(fd);
  struct stat status {};
  return fd != STDERR_FILENO && ::stat(link.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

UniqueFd InterceptedProcess::copy_of(std::uint64_t fd) const {
  return checked_fd(::syscall(SYS_pidfd_getfd, handle_.get(), fd, 0), "pidfd_getfd");
}

long InterceptedProcess::write_half(const Interception& write) const {
  std::string bytes((write.arguments[2] + 1) / 2, '\0');
  const iovec ours{bytes.data(), bytes.size()};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an address in the other process
  const iovec theirs{reinterpret_cast<void*>(write.arguments[1]), bytes.size()};
  if (::process_vm_readv(process_->pid(), &ours, 1, &theirs, 1, 0) != std::ssize(bytes))
    throw std::runtime_error("cannot read what the program writes");
  return ::syscall(write.number, copy_of(write.arguments[0]).get(), bytes.data(), bytes.size(),
                   write.arguments[3]);
}

}  // namespace test
