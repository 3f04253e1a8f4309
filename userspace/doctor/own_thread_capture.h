#pragma once

#include <unistd.h>

#include "capture/live/live_source.h"

namespace addrtop {

// A source that is attached to the calling thread.
class OwnThreadCapture {
 public:
  static TargetRequest this_thread() {
    TargetRequest request;
    request.tids = {static_cast<u32>(::gettid())};
    return request;
  }

  // A source that needs to be told what to sample is aimed at `word`.
  OwnThreadCapture(const SourceKind& source, const volatile u64* word, SourceRequest request = {},
                   const FilterRequest& filter = {})
      : source_(aimed(std::move(request), source, word), this_thread(), filter, {}),
        capture_(source_.open(nullptr, {})) {}

  // The rings must hold the samples of `work`, unless it calls checkpoint() on the way.
  void sample(const std::function<void()>& work, Sink& sink) {
    const auto loop = rings::make_epoll_loop();
    capture_->start(*loop, 1);
    work();
    capture_->finish(sink);
  }
  void checkpoint(Sink& sink) { capture_->checkpoint(sink); }
  [[nodiscard]] const LiveSource& source() const { return source_; }

 private:
  static SourceRequest aimed(SourceRequest request, const SourceKind& source,
                             const volatile u64* word) {
    request.source = &source;
    if (source.subjects != nullptr)
      request.*source.subjects = {source.example_subject(reinterpret_cast<u64>(word))};
    return request;
  }

  LiveSource source_;
  std::unique_ptr<Capture> capture_;
};

}  // namespace addrtop
