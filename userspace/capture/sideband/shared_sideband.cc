#include "capture/sideband/shared_sideband.h"

#include <algorithm>

namespace addrtop {

void SharedSideband::ask(Sink& sink, u64 settled, bool needs_every_thread) {
  if (std::ranges::count(sinks_, &sink) == 0) sinks_.push_back(&sink);
  settled_ = std::min(settled_, settled);
  needs_every_thread_ = needs_every_thread_ || needs_every_thread;
}

void SharedSideband::deliver() {
  if (!sinks_.empty()) sideband_.deliver(*this);
  forget_requests();
}

u64 SharedSideband::deliver_sampled() {
  if (!sinks_.empty())
    delivered_until_ = sideband_.deliver_sampled(*this, settled_, needs_every_thread_);
  forget_requests();
  return delivered_until_;
}

void SharedSideband::on_process_event(const ProcessEvent& event) {
  for (Sink* sink : sinks_) sink->on_process_event(event);
}

void SharedSideband::forget_requests() {
  sinks_.clear();
  settled_ = end_of_time;
  needs_every_thread_ = false;
}

}  // namespace addrtop
