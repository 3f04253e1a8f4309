#include "run/session.h"

#include "model/clock.h"
#include "run/stop_signals.h"
#include "system/privileges.h"

namespace addrtop {
namespace {

enum Tag : std::uint32_t { rings_tag = 1, signals_tag = 2 };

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

Session::Session(IoChoice io, Command* command) : command_(command), loop_(make_loop(io)) {
  loop_->watch(stop_signals::catch_them().fd(), signals_tag);
}

void Session::start(Capture& capture) {
  // A signal during the set-up must not start the command, nor replace an earlier recording.
  if (stop_signals::stop_was_asked()) throw failure("interrupted before the start", "run it again");
  capture.start(*loop_, rings_tag);
  if (command_ == nullptr || command_->is_started()) return;
  stop_signals::forward_to(command_->pid());
  command_->start();
}

void Session::run(Capture& capture, Sink& sink, std::optional<u64> duration,
                  std::span<const TimeRange> ranges) {
  const u64 started = now();
  Schedule schedule(ranges, duration, started);
  // The first samples should not wait a whole period to be seen.
  constexpr u64 first_pause = 1'000'000;
  u64 pause = first_pause;
  u64 next_checkpoint = started + pause;
  for (u64 time = started; !capture.has_ended() && !is_stopped_; time = now()) {
    if (time >= schedule.next_turn()) {
      schedule.turn(time);
      if (schedule.is_over()) break;
      capture.switch_sampling(schedule.is_on());
      continue;
    }
    if (time >= next_checkpoint) {
      pause = std::min(checkpoint_period_, std::max(first_pause, (time - started) / 3));
      next_checkpoint = time + pause;
      capture.checkpoint(sink);
      continue;
    }
    if (!loop_->has_ready()) {
      loop_->wait(std::chrono::nanoseconds(std::min(next_checkpoint, schedule.next_turn()) - time));
    }
    const std::uint32_t ready = loop_->take_ready();
    if ((ready & rings_tag) != 0) {
      capture.drain(sink);
      // Waking up costs more than a checkpoint, so one that is nearly due comes now.
      if (now() + pause / 4 >= next_checkpoint) next_checkpoint = 0;
    }
    if ((ready & signals_tag) != 0 && (stop_signals::stop_was_asked() || command_has_ended()))
      break;
  }
  capture.finish(sink);
}

bool Session::command_has_ended() {
  if (command_ == nullptr || !command_->exit_status()) return false;
  stop_signals::forward_to(0);
  return true;
}

int Session::wait_for_command() {
  if (command_ == nullptr || !command_->is_started()) return 0;
  while (!command_has_ended()) loop_->wait(std::chrono::seconds(1));
  return command_->exit_status().value();
}

}  // namespace addrtop
