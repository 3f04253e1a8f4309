#include "capture/stages/fault_pairing.h"

#include "formats/bytes.h"
#include "pipeline/time_order.h"

namespace addrtop {
namespace {

// Expects time order, since a fault can end on another CPU than it began.
class FaultPairer final : public Stage {
 public:
  FaultPairer(const SourcePlan& plan, SliceWeigher* weigher, Sink& next)
      : Stage(next), period_(plan.fault_period), weigher_(weigher) {
    for (const EventSpec& event : plan.events) roles_.push_back(event.role);
  }

  void on_samples(SampleBatch batch) override {
    completed_.clear();
    for (const Sample* sample : batch) {
      auto& [entry, trace] = threads_[sample->tid];
      if (roles_[sample->event] == EventRole::fault_entry) {
        const u64 weight = weigher_ != nullptr ? weigher_->weigh(*sample) : 1;
        entry = weight != 0 ? Entry{sample->time, sample->addr, weight} : Entry{};
        const Bytes carried = std::as_bytes(extra_block(*sample, AT_EXTRA_TRACE));
        trace.assign(carried.begin(), carried.end());
      } else {
        complete(*sample, std::exchange(entry, {}), trace);
      }
    }
    kept_ += completed_.size();
    if (!completed_.empty()) Stage::on_samples(completed_.batch());
  }

  // It gets only exits, which have been passed on already.
  void on_process_event(const ProcessEvent& event) override { threads_.erase(event.tid); }

  void on_checkpoint(const Checkpoint& raw) override {
    // A thread can fault after its exit was announced, or without anyone following it.
    constexpr std::size_t most_idle = 4096;
    if (threads_.size() > most_idle)
      std::erase_if(threads_, [](const auto& each) { return each.second.entry.time == 0; });
    Checkpoint checkpoint = raw;
    checkpoint.totals.kept = kept_;
    Stage::on_checkpoint(checkpoint);
  }

  void on_end(const Outcome& raw) override {
    Outcome outcome = raw;
    outcome.totals.kept = kept_;
    Stage::on_end(outcome);
  }

 private:
  struct Entry {
    u64 time = 0;
    u64 addr = 0;
    u64 weight = 1;
  };

  struct Thread {
    Entry entry;
    std::vector<std::byte> trace;  // of the entry, for its lead-up
  };

  void complete(const Sample& completion, Entry entry, Bytes trace) {
    if (weigher_ != nullptr) {
      const at_slice& slice = weigher_->slice_at(completion.time);
      if (entry.time < slice.enabled_at) entry = {};
      if (entry.time == 0 && slice.end != AT_NEVER) return;  // it began in a pause
    }
    if (++since_sample_ < period_) return;
    since_sample_ = 0;
    const bool major = roles_[completion.event] == EventRole::major_fault;
    Sample& sample = completed_.add(completion, extra_words(completion));
    sample.event = 0;
    sample.period = period_ * entry.weight;
    sample.level = major ? AT_LEVEL_MAJOR_FAULT : AT_LEVEL_MINOR_FAULT;
    if (major) sample.fault = AT_FAULT_MAJOR;
    if (entry.time != 0 && entry.addr == sample.addr) {
      sample.latency = sample.time - entry.time;
      sample.flags |= AT_HAS_LATENCY;
      if (!trace.empty()) completed_.extend_last(sample, AT_EXTRA_TRACE, trace);
    }
  }

  std::vector<EventRole> roles_;
  u64 period_;
  SliceWeigher* weigher_;
  std::unordered_map<u32, Thread> threads_;
  SampleBuffer completed_;
  u64 since_sample_ = 0;
  u64 kept_ = 0;
};

class FaultPairing final : public CaptureStage {
 public:
  FaultPairing(const SourcePlan& plan, SliceWeigher* weigher, Sink& next)
      : CaptureStage(next), pairer_(plan, weigher, next) {}

 private:
  void on_samples(SampleBatch batch) override { order_.on_samples(batch); }
  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == ProcessEvent::Kind::exit) order_.on_process_event(event);
    Stage::on_process_event(event);
  }
  void on_checkpoint(const Checkpoint& checkpoint) override { order_.on_checkpoint(checkpoint); }
  void on_end(const Outcome& outcome) override { order_.on_end(outcome); }

  FaultPairer pairer_;
  NamePool names_;
  ProcessTable processes_{names_};
  TimeOrder order_{processes_, pairer_};
};

}  // namespace

std::unique_ptr<CaptureStage> make_fault_pairing(const SourcePlan& plan, SliceWeigher* weigher,
                                                 Sink& next) {
  return std::make_unique<FaultPairing>(plan, weigher, next);
}

}  // namespace addrtop
