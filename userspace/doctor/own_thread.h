#pragma once

#include "capture/live/live_capture.h"

namespace addrtop {

// A source that is attached to the calling thread.
class OwnThreadCapture {
 public:
  OwnThreadCapture(const SourceRequest& request, const HardwareSupport& hardware)
      : plan_(plan_source(request, choose_source(request, hardware), hardware, {})),
        target_(this_thread()),
        capture_(open_live_capture(plan_, target_, nullptr, Filter({}, {}), {})) {}

  // The rings must hold all the samples of `work`.
  void sample(const std::function<void()>& work, Sink& sink) {
    const auto loop = rings::make_epoll_loop();
    capture_->start(*loop, 1);
    work();
    capture_->finish(sink);
  }

 private:
  static TargetRequest this_thread() {
    TargetRequest request;
    request.tids = {static_cast<u32>(::gettid())};
    return request;
  }

  SourcePlan plan_;
  Target target_;
  std::unique_ptr<Capture> capture_;
};

// Asks for `source`, which for `watch` is aimed at `watched`.
inline SourceRequest request_for(const std::string& source, const volatile u64* watched) {
  SourceRequest request = with_own_privileges({});
  request.source = source;
  if (source == "watch") request.watches = {std::to_string(reinterpret_cast<u64>(watched)) + "/8"};
  if (source == "event") request.events = {"page-faults"};
  return request;
}

}  // namespace addrtop
