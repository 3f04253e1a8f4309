#pragma once

#include "capture/sideband/sideband.h"

namespace addrtop {

// A sideband and its clock, for one capture or for several of one target. The kernel then writes
// each record once, and it is read and looked into once.
class SharedSideband final : private Sink {
 public:
  SharedSideband(bool has_perfs_clock, const Sideband::Setup& setup)
      : clock_(has_perfs_clock), sideband_(clock_, setup) {}

  [[nodiscard]] EventClock& clock() { return clock_; }
  [[nodiscard]] Sideband& sideband() { return sideband_; }

  // Asks for the next delivery, for a capture whose samples up to `settled` have been noticed.
  void ask(Sink& sink, u64 settled, bool needs_every_thread);
  // These two are the Sideband's calls, for all that have asked. The first caller does the work.
  void deliver();
  u64 deliver_sampled();

 private:
  void on_samples(SampleBatch /*batch*/) override {}
  void on_process_event(const ProcessEvent& event) override;
  void forget_requests();

  EventClock clock_;
  Sideband sideband_;
  std::vector<Sink*> sinks_;
  u64 settled_ = end_of_time;
  bool needs_every_thread_ = false;
  u64 delivered_until_ = 0;
};

}  // namespace addrtop
