#pragma once

#include <atomic>
#include <functional>
#include <mutex>

namespace addrtop {

// How long a checkpoint holds samples back.
enum class Pace {
  usual,
  prompt,  // not at all, so that samples of different threads may come out of order
  all,     // likewise, and with the gate closed it also empties the kernel's tables
};

// Turns a capture's events on and off from any thread, for a program that samples itself. While the
// gate is closed they cost nothing.
class Gate {
 public:
  // Opening and closing return whether that was a change.
  bool open() { return turn(true); }
  bool close() { return turn(false); }
  [[nodiscard]] bool is_open() const { return is_open_; }

  // Keeps the gate as it is, while the capture changes its events or reads its tables.
  [[nodiscard]] std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }
  // `switch_events` is called now and at each change. An empty one ends that.
  void connect(std::function<void(bool on)> switch_events) {
    const auto held = hold();
    switch_events_ = std::move(switch_events);
    if (switch_events_) switch_events_(is_open_);
  }

  Pace pace = Pace::usual;  // only the capture's thread uses it

 private:
  bool turn(bool on) {
    const auto held = hold();
    if (is_open_.exchange(on) == on) return false;
    if (switch_events_) switch_events_(on);
    return true;
  }

  std::mutex mutex_;
  std::atomic<bool> is_open_ = false;
  std::function<void(bool)> switch_events_;
};

}  // namespace addrtop
