#pragma once

#include <atomic>
#include <mutex>

#include "capture/capture.h"
#include "events/source_plan.h"
#include "system/target.h"

namespace addrtop {

// Turns a capture's events on and off, from any thread. While it is closed they cost nothing.
class Gate {
 public:
  // Both return whether that is a change.
  bool open() { return turn(true); }
  bool close() { return turn(false); }
  [[nodiscard]] bool is_open() const { return is_open_; }

 private:
  friend class GatedCapture;

  bool turn(bool on);
  void apply() const;

  std::mutex mutex_;
  std::atomic<bool> is_open_ = false;
  std::vector<int> events_;  // a group's leader comes before its members
};

// How long a checkpoint holds samples back. The capture's thread may change it between calls.
enum class Pace {
  usual,
  prompt,  // not at all, so that samples of different threads may come out of order
  all,     // likewise, and with the gate closed it also empties the kernel's tables
};

// A live capture inside a host program, whose limits it leaves alone. It sees only what happens
// while `gate` is open. With a grouping, each event of -e has a table of its own, and its rows
// keep their event. All but `options` must outlive it.
std::unique_ptr<Capture> open_gated_capture(const SourcePlan& plan, const Target& target,
                                            const Filter& filter, const CaptureOptions& options,
                                            Gate& gate, const Pace& pace);

}  // namespace addrtop
