#pragma once

#include "pipeline/pipeline.h"
#include "symbols/named_processes.h"
#include "top/viewer.h"
#include "views/format.h"

namespace addrtop::cli {

// Sends a run to the entry of top's pipeline.
using Producer = std::function<void(Sink&)>;

// The way from a source to top's frames, with the names that they need.
class TopRun final : private top::IntervalSink {
 public:
  TopRun(const top::Setup& setup, const Supply& supply);

  void print(const Format& format, const Producer& produce);
  // `stop` makes `produce` return. It is called on the screen's thread, once that has left `state`.
  void show(top::Feed& feed, top::ViewState& state, const Producer& produce,
            const std::function<void()>& stop);

 private:
  void cut(const Producer& produce, const std::atomic<u64>* threshold, top::IntervalSink& sink);

  void on_samples(SampleBatch batch) override { sink_->on_samples(batch); }
  void on_process_event(const ProcessEvent& event) override { sink_->on_process_event(event); }
  void on_checkpoint() override { sink_->on_checkpoint(); }
  void on_interval(const top::Interval& interval) override;

  const top::Setup& setup_;
  Supply supply_;
  NamedProcesses named_{supply_.is_live ? LibraryDwarf::skip : LibraryDwarf::read};
  top::IntervalSink* sink_ = nullptr;
};

}  // namespace addrtop::cli
