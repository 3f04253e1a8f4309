#include "capture/live/gated_capture.h"

#include <deque>

#include "capture/delivery/attachment.h"
#include "capture/marks/marks_capture.h"
#include "capture/stages/address_recovery.h"
#include "capture/stages/fault_pairing.h"
#include "model/clock.h"
#include "system/privileges.h"

namespace addrtop {

bool Gate::turn(bool on) {
  const std::lock_guard lock(mutex_);
  if (is_open_.exchange(on) == on) return false;
  apply();
  return true;
}

// A group starts and stops with its leader.
void Gate::apply() const {
  for (std::size_t index = 0; index < events_.size(); ++index) {
    is_open_ ? control_event(events_[events_.size() - 1 - index], PERF_EVENT_IOC_ENABLE)
             : control_event(events_[index], PERF_EVENT_IOC_DISABLE);
  }
}

class GatedCapture final : public Capture {
 public:
  GatedCapture(const SourcePlan& plan, const Target& target, const Filter& filter,
               CaptureOptions options, Gate& gate, const Pace& pace)
      : target_(target),
        options_(std::move(options)),
        gate_(gate),
        pace_(pace),
        is_spe_(plan.events[0].driver == Driver::spe),
        is_on_mmap_path_(plan.path == Path::mmap),
        hears_everyone_(may_watch_cpus(current_privileges())),
        clock_(is_spe_ || (is_on_mmap_path_ &&
                           std::ranges::count(plan.events, Driver::pebs, &EventSpec::driver) != 0)),
        sideband_(clock_, hears_everyone_, ~std::size_t{0}) {
    sideband_.open_rings();
    if (options_.grouping && plan.source == "event") {
      for (const EventSpec& event : plan.events) {
        SourcePlan single = plan;
        single.events = {event};
        add_part(single, target, filter);
      }
    } else {
      add_part(plan, target, filter);
    }

    const std::lock_guard lock(gate_.mutex_);
    for (const Part& part : parts_) {
      for (const OpenEvent& event : part.open) {
        if (event.spec->role != EventRole::sideband && event.index < part.plan.events.size())
          gate_.events_.push_back(event.fd.get());
      }
    }
    gate_.apply();
  }

  ~GatedCapture() override {
    const std::lock_guard lock(gate_.mutex_);
    gate_.events_.clear();
  }

  void describe(RunInfo& info) override {
    info.start_time = clock_.now();
    info.start_wall_time = now(CLOCK_REALTIME);
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    sideband_.start();
    sideband_.watch_rings(loop, tag);
    for (const u32 pid : target_.processes()) sideband_.adopt(pid);
    for (Part& part : parts_) part.delivery->start(loop, tag);
    keep_closed();
  }

  void drain(Sink& sink) override {
    each_part(sink, [](Delivery& delivery, Sink& next) { delivery.drain(next); });
  }

  void checkpoint(Sink& sink) override {
    constexpr u64 in_flight = 10'000'000;
    const u64 time = clock_.now();
    const u64 taken_until = pace_ == Pace::usual ? time - std::min(time, in_flight) : time;
    u64 settled = taken_until;
    const bool is_whole = pace_ == Pace::all && take_everything(sink);
    each_part(sink, [&](Delivery& delivery, Sink& next) {
      // SPE's way to settle would restart its events.
      if (is_whole || (is_spe_ && !gate_.is_open())) return delivery.drain(next);
      settled = std::min(settled, delivery.settle(next, taken_until));
    });
    sideband_.deliver(sink);
    Totals totals = outcome().totals;
    // Once the tables have been emptied, BPF's totals take whatever is under way for lost.
    if (is_whole && options_.grouping) lost_at_rest_ = totals.lost;
    totals.lost = lost_at_rest_.value_or(totals.lost);
    settled_ = std::max(settled_, settled);
    sink.on_checkpoint({totals, settled_});
  }

  [[nodiscard]] bool has_ended() const override { return false; }

  void finish(Sink& sink) override {
    gate_.close();
    each_part(sink, [](Delivery& delivery, Sink& next) {
      delivery.disarm();
      delivery.drain_everything(next);
    });
    sideband_.deliver(sink);
    sink.on_end(outcome());
  }

  [[nodiscard]] std::span<at_recipe_set> recipes() const { return parts_[0].delivery->recipes(); }

 private:
  struct Part {
    SourcePlan plan;
    std::vector<EventSpec> events{};
    std::vector<EventSpec> sideband_events{};
    std::unique_ptr<Delivery> delivery{};
    OpenEvents open{};
  };

  // Shows a part's samples to the sideband, and gives them their event.
  class Labelling final : public Stage {
   public:
    Labelling(GatedCapture& capture, u8 event, Sink& next)
        : Stage(next), capture_(capture), event_(event) {}

    void on_samples(SampleBatch batch) override {
      capture_.sideband_.notice(batch);
      if (event_ == 0) return Stage::on_samples(batch);
      SampleBuffer& copies = capture_.labelled_;
      copies.clear();
      for (const Sample* sample : batch) copies.add(*sample, extra_words(*sample)).event = event_;
      Stage::on_samples(copies.batch());
    }

   private:
    GatedCapture& capture_;
    u8 event_;
  };

  void add_part(const SourcePlan& plan, const Target& target, const Filter& filter) {
    Part& part = parts_.emplace_back(Part{plan, plan.events});
    const DeliveryContext context{part.plan, target, filter,   options_,
                                  part.open, clock_, sideband_};
    if (is_spe_) {
      part.delivery = make_spe_delivery(context);
    } else {
      part.delivery = is_on_mmap_path_ ? make_ring_delivery(context) : make_bpf_delivery(context);
    }
    std::ranges::copy(part.delivery->companions(), std::back_inserter(part.events));
    auto& attached = reads_counters(plan) ? part.sideband_events : part.events;
    if (!hears_everyone_ && parts_.size() == 1) attached.push_back(sideband_.task_event());
    for (std::size_t index = 0; index < plan.events.size(); ++index) {
      clock_.apply_to(part.events[index].attr);
      part.delivery->prepare(part.events[index], static_cast<u16>(index));
    }
    attach(attached, nullptr, context, *part.delivery, part.open);
    if (!reads_counters(plan)) return;
    for (const u32 tid : target.ids()) open_on_thread(part, tid);
  }

  static void open_on_thread(Part& part, u32 tid) {
    const std::size_t first = part.open.size();
    for (std::size_t index = 0; index < part.events.size(); ++index) {
      EventSpec& event = part.events[index];
      const EventSite site{.task = static_cast<int>(tid),
                           .leader = event.leader ? part.open[first + *event.leader].fd.get() : -1};
      rings::UniqueFd fd = open_event(event, site);
      if (!fd) return;
      part.delivery->connect(
          part.open.emplace_back(OpenEvent{std::move(fd), &event, static_cast<u16>(index), site}));
    }
  }

  template <typename Visit>
  void each_part(Sink& sink, const Visit& visit) {
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      Labelling labelling(*this, static_cast<u8>(index), sink);
      visit(*parts_[index].delivery, labelling);
    }
    keep_closed();
  }

  // SPE's delivery enables an event again after its buffer was full.
  void keep_closed() {
    if (!is_spe_) return;
    const std::lock_guard lock(gate_.mutex_);
    if (!gate_.is_open()) gate_.apply();
  }

  // Returns false if the gate is open. It must stay closed while tables are read.
  bool take_everything(Sink& sink) {
    std::unique_lock lock(gate_.mutex_, std::defer_lock);
    if (options_.grouping) lock.lock();
    if (gate_.is_open()) return false;
    // For BPF's rings alone, the wait for running programs would be milliseconds for nothing.
    if (!options_.grouping && !is_on_mmap_path_) return true;
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      Labelling labelling(*this, static_cast<u8>(index), sink);
      parts_[index].delivery->drain_everything(labelling);
    }
    return true;
  }

  [[nodiscard]] Outcome outcome() const {
    Outcome outcome;
    for (const Part& part : parts_) outcome += part.delivery->outcome();
    sideband_.add_to(outcome.totals);
    return outcome;
  }

  const Target& target_;
  CaptureOptions options_;
  Gate& gate_;
  const Pace& pace_;
  bool is_spe_;
  bool is_on_mmap_path_;
  bool hears_everyone_;
  EventClock clock_;
  Sideband sideband_;
  std::deque<Part> parts_;
  SampleBuffer labelled_;
  u64 settled_ = 0;
  std::optional<u64> lost_at_rest_;
};

std::unique_ptr<Capture> open_gated_capture(const SourcePlan& plan, const Target& target,
                                            const Filter& filter, const CaptureOptions& options,
                                            Gate& gate, const Pace& pace) {
  auto gated = std::make_unique<GatedCapture>(plan, target, filter, options, gate, pace);
  const std::span<at_recipe_set> recipes = gated->recipes();
  std::unique_ptr<Capture> capture = std::move(gated);
  if (plan.source == "faults" && plan.path == Path::mmap)
    capture = with_paired_faults(std::move(capture), plan, nullptr);
  if (plan.source == "timer")
    capture = with_recovered_addresses(std::move(capture), recipes, filter, options.extra);
  return with_marks(std::move(capture), options);
}

}  // namespace addrtop
