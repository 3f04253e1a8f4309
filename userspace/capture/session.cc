#include "capture/session.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

#include "capture/refusals.h"
#include "model/clock.h"

namespace addrtop {
namespace {

enum Tag : std::uint32_t { rings_tag = 1, signals_tag = 2 };

// The longest that a sample waits in a ring that is too empty to wake us.
constexpr u64 checkpoint_period = 50'000'000;

rings::UniqueFd take_over_signals() {
  sigset_t wanted;
  sigemptyset(&wanted);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&wanted, signal);
  // Blocking a signal would undo nohup.
  struct sigaction on_hangup {};
  ::sigaction(SIGHUP, nullptr, &on_hangup);
  if (on_hangup.sa_handler != SIG_IGN) sigaddset(&wanted, SIGHUP);

  // A closed pipe and a file size limit are then errors of the write.
  sigset_t blocked = wanted;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  return rings::checked_fd(::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

std::unique_ptr<rings::IoLoop> make_loop(IoChoice io) {
  try {
    if (io != IoChoice::epoll) return rings::make_uring_loop();
  } catch (const std::system_error& error) {
    if (io == IoChoice::uring)
      throw explain_uring_failure(error.code().value(), current_privileges());
  }
  return rings::make_epoll_loop();
}

}  // namespace

Session::Session(IoChoice io, Command* command)
    : command_(command), signals_(take_over_signals()), loop_(make_loop(io)) {
  loop_->watch(signals_.get(), signals_tag);
}

void Session::start(Capture& capture) {
  // A signal during the set-up must not start the command, nor replace an earlier recording.
  if (take_signals()) throw failure("interrupted before the start", "run it again");
  capture.start(*loop_, rings_tag);
  if (command_ != nullptr) command_->start();
}

void Session::run(Capture& capture, Sink& sink, std::optional<u64> duration) {
  const u64 started = now();
  const u64 deadline = duration ? started + std::min(*duration, ~started) : end_of_time;
  Cadence checkpoints(checkpoint_period);
  for (u64 time = started; time < deadline && !capture.has_ended(); time = now()) {
    if (checkpoints.is_due(time)) {
      capture.checkpoint(sink);
      continue;
    }
    if (!loop_->has_ready()) {
      loop_->wait(std::chrono::nanoseconds(std::min(checkpoints.next(), deadline) - time));
    }
    const std::uint32_t ready = loop_->take_ready();
    if ((ready & rings_tag) != 0) capture.drain(sink);
    if ((ready & signals_tag) != 0 &&
        (take_signals() || (command_ != nullptr && command_->exit_status())))
      break;
  }
  capture.finish(sink);
}

std::optional<int> Session::take_signals() {
  std::optional<int> stop;
  signalfd_siginfo signal{};
  while (::read(signals_.get(), &signal, sizeof signal) == sizeof signal) {
    if (signal.ssi_signo == SIGCHLD) continue;
    stop = static_cast<int>(signal.ssi_signo);
    ++stop_requests_;
    // The terminal sends its own to the whole foreground group.
    if (command_ != nullptr && command_->is_started() && signal.ssi_code != SI_KERNEL)
      command_->send(*stop);
  }
  return stop;
}

int Session::wait_for_command() {
  while (command_ != nullptr && command_->is_started()) {
    if (const auto status = command_->exit_status()) return *status;
    pollfd signals{signals_.get(), POLLIN, 0};
    ::poll(&signals, 1, -1);
    const auto stop = take_signals();
    if (stop && stop_requests_ > 1) return command_->exit_status().value_or(128 + *stop);
  }
  return 0;
}

}  // namespace addrtop
