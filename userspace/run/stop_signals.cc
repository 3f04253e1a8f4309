#include "run/stop_signals.h"

#include <atomic>
#include <csignal>

#include "model/clock.h"

namespace addrtop::stop_signals {
namespace {

// timeout(1) and service managers send one request twice: to the process, and to its group.
constexpr u64 same_request_within = 300'000'000;

std::atomic<const rings::Doorbell*> doorbell = nullptr;
std::atomic<u64> first_request_time = 0;
std::atomic<pid_t> forwarded_pid = 0;
std::atomic<bool> dump_was_asked = false;

void on_signal(int number, siginfo_t* origin, void* /*context*/) {
  const int saved_errno = errno;
  if (number != SIGCHLD) {
    // The terminal sends its own to the whole foreground group.
    if (const pid_t pid = forwarded_pid; pid != 0 && origin->si_code != SI_KERNEL)
      ::kill(pid, number);
    u64 first = 0;
    if (!first_request_time.compare_exchange_strong(first, now()) &&
        now() - first > same_request_within) {
      ::_exit(128 + number);
    }
  }
  doorbell.load()->ring();
  errno = saved_errno;
}

}  // namespace

const rings::Doorbell& catch_them() {
  // Never destroyed, since a signal can come while the program exits.
  if (doorbell == nullptr) doorbell = new rings::Doorbell;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) {
    struct sigaction action {};
    ::sigaction(number, nullptr, &action);
    if (number == SIGHUP && action.sa_handler == SIG_IGN) continue;  // as under nohup
    action.sa_sigaction = on_signal;
    // A stop also interrupts a wait, such as that for a FIFO's reader.
    action.sa_flags = SA_SIGINFO | (number == SIGCHLD ? SA_RESTART | SA_NOCLDSTOP : 0);
    ::sigaction(number, &action, nullptr);
  }
  // A closed pipe and a file size limit are then errors of the write.
  for (const int number : {SIGPIPE, SIGXFSZ}) static_cast<void>(std::signal(number, SIG_IGN));
  return *doorbell;
}

bool stop_was_asked() { return first_request_time != 0; }

void forward_to(u32 pid) { forwarded_pid = static_cast<pid_t>(pid); }

void catch_dump_requests() {
  static_cast<void>(std::signal(SIGUSR2, [](int /*number*/) { dump_was_asked = true; }));
}

bool take_dump_request() { return dump_was_asked.exchange(false); }

}  // namespace addrtop::stop_signals
