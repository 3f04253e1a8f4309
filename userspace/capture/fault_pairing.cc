#include "capture/fault_pairing.h"

#include "model/time_order.h"

namespace addrtop {
namespace {

// Expects time order, since a fault can end on another CPU than it began.
class FaultPairer final : public Sink {
 public:
  FaultPairer(const SourcePlan& plan, SliceGate* gate) : period_(plan.fault_period), gate_(gate) {
    for (const EventSpec& event : plan.events) roles_.push_back(event.role);
  }

  void send_to(Sink& next) { next_ = &next; }

  void on_samples(SampleBatch batch) override {
    completed_.clear();
    for (const Sample* sample : batch) {
      Entry& entry = entries_[sample->tid];
      if (roles_[sample->event] == EventRole::fault_entry) {
        const u64 weight = gate_ != nullptr ? gate_->weigh(*sample) : 1;
        entry = weight != 0 ? Entry{sample->time, sample->addr, weight} : Entry{};
      } else {
        complete(*sample, std::exchange(entry, {}));
      }
    }
    kept_ += completed_.size();
    if (!completed_.empty()) next_->on_samples(completed_.batch());
  }

  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == ProcessEvent::Kind::exit) entries_.erase(event.tid);
    next_->on_process_event(event);
  }

  void on_checkpoint(const Checkpoint& raw) override {
    // A thread can fault after its exit was announced, or without anyone following it.
    constexpr std::size_t most_idle = 4096;
    if (entries_.size() > most_idle)
      std::erase_if(entries_, [](const auto& each) { return each.second.time == 0; });
    Checkpoint checkpoint = raw;
    checkpoint.totals.kept = kept_;
    next_->on_checkpoint(checkpoint);
  }

  void on_end(const Outcome& raw) override {
    Outcome outcome = raw;
    outcome.totals.kept = kept_;
    next_->on_end(outcome);
  }

 private:
  struct Entry {
    u64 time = 0;
    u64 addr = 0;
    u64 weight = 1;
  };

  void complete(const Sample& completion, Entry entry) {
    if (gate_ != nullptr) {
      const at_slice& slice = gate_->slice_at(completion.time);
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
    }
  }

  std::vector<EventRole> roles_;
  u64 period_;
  SliceGate* gate_;
  Sink* next_ = nullptr;
  std::unordered_map<u32, Entry> entries_;
  SampleBuffer completed_;
  u64 since_sample_ = 0;
  u64 kept_ = 0;
};

class PairedCapture final : public Capture {
 public:
  PairedCapture(std::unique_ptr<Capture> raw, const SourcePlan& plan, SliceGate* gate)
      : raw_(std::move(raw)), pairer_(plan, gate) {}

  void describe(RunInfo& info) override { raw_->describe(info); }
  void start(rings::IoLoop& loop, std::uint32_t tag) override { raw_->start(loop, tag); }
  void drain(Sink& sink) override { raw_->drain(toward(sink)); }
  void checkpoint(Sink& sink) override { raw_->checkpoint(toward(sink)); }
  [[nodiscard]] bool has_ended() const override { return raw_->has_ended(); }
  void finish(Sink& sink) override { raw_->finish(toward(sink)); }

 private:
  Sink& toward(Sink& sink) {
    pairer_.send_to(sink);
    return order_;
  }

  std::unique_ptr<Capture> raw_;
  FaultPairer pairer_;
  NamePool names_;
  ProcessTable processes_{names_};
  TimeOrder order_{processes_, pairer_};
};

}  // namespace

std::unique_ptr<Capture> with_paired_faults(std::unique_ptr<Capture> raw, const SourcePlan& plan,
                                            SliceGate* gate) {
  return std::make_unique<PairedCapture>(std::move(raw), plan, gate);
}

}  // namespace addrtop
