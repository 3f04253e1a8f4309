#include "capture/live/channel.h"

#include <fmt/format.h>

#include "capture/budget/calibration.h"
#include "sources/source.h"
#include "symbols/variables.h"

namespace addrtop {
namespace {

Variable find_watched(const std::string& symbol, const Target& target, Command* command) {
  const bool in_command = target.kind() == Target::Kind::command;
  if (!in_command && target.ids().size() != 1) {
    throw usage_error(fmt::format("the symbol '{}' has its address in one process", symbol),
                      "use it with a command or a single -p, or watch an address");
  }
  // A position-independent program has no addresses before it is loaded.
  if (in_command && !command->is_loaded()) command->load();
  if (const auto variable = find_variable(in_command ? command->pid() : target.ids()[0], symbol)) {
    return *variable;
  }
  throw failure(
      fmt::format("{} has no global or static variable '{}'", target.description(), symbol),
      "check the name with nm -C; for a variable in a shared library, attach with -p");
}

std::vector<EventSpec> with_symbols_resolved(std::vector<EventSpec> events, const Target& target,
                                             Command* command, const CaptureOptions& options) {
  for (EventSpec& event : events) {
    if (!event.watch || event.watch->symbol.empty()) continue;
    const Variable variable = find_watched(event.watch->symbol, target, command);
    aim_breakpoint(event.attr, *event.watch, variable.address, variable.size);
    event.attr.remove_on_exec = 1;  // the address means nothing in the next program
    if (!event.watch->length && event.watch->offset + event.attr.bp_len < variable.size) {
      options.notify(fmt::format("watching {} of the {} bytes of {}; choose others with {}+OFFSET",
                                 u64{event.attr.bp_len}, variable.size, event.name,
                                 event.watch->symbol));
    }
  }
  return events;
}

std::unique_ptr<Delivery> make_delivery(const DeliveryContext& context) {
  if (context.plan.uses(Driver::spe)) return make_spe_delivery(context);
  return context.plan.path == Path::bpf ? make_bpf_delivery(context) : make_ring_delivery(context);
}

}  // namespace

// Weighs and labels the samples that leave the delivery, and shows them to the sideband.
class Channel::Onward final : public Stage {
 public:
  Onward(Channel& channel, Sink& next) : Stage(next), channel_(channel) {}

  void on_samples(SampleBatch batch) override {
    if (channel_.weigher_) batch = channel_.weigher_->pass(batch);
    channel_.context_.sideband.notice(batch);
    if (channel_.index_ != 0) {
      SampleBuffer& copies = channel_.labelled_;
      copies.clear();
      for (const Sample* sample : batch)
        copies.add(*sample, extra_words(*sample)).event = channel_.index_;
      batch = copies.batch();
    }
    if (!batch.empty()) Stage::on_samples(batch);
  }

 private:
  Channel& channel_;
};

Channel::Channel(SourcePlan plan, u8 index, const ChannelContext& context)
    : plan_(std::move(plan)),
      index_(index),
      context_(context),
      events_(
          with_symbols_resolved(plan_.events, context.target, context.command, context.options)) {
  const DeliveryContext shared{plan_,        context.target, context.filter,  context.options,
                               open_events_, context.clock,  context.sideband};
  delivery_ = make_delivery(shared);
  if (index == 0) context.sideband.open_rings();
  if (context.options.budget != nullptr) fit_budget(*context.options.budget);
  for (const EventSpec& companion : delivery_->companions()) events_.push_back(companion);
  if (index == 0 && !context.sideband.hears_everyone())
    events_.push_back(context.sideband.task_event());
  for (std::size_t event = 0; event < plan_.events.size(); ++event) {
    context.clock.apply_to(events_[event].attr);
    delivery_->prepare(events_[event], static_cast<u16>(event));
  }
  attachment_ = attach(events_, context.command, shared, *delivery_, open_events_);
  check_events();
}

void Channel::check_events() const {
  if (open_events_.empty() && !context_.target.cpus().empty()) {
    throw usage_error(fmt::format("none of the chosen CPUs has {}", plan_.events.back().name),
                      "give -C others");
  }
  for (std::size_t index = 0; index < plan_.events.size(); ++index) {
    if (events_[index].attr.precise_ip != 1 || plan_.events[index].attr.precise_ip < 2) continue;
    context_.options.notify(
        fmt::format("{} has only precision 1 here: its ip is that of the next instruction",
                    events_[index].name));
  }
}

void Channel::fit_budget(Budget& budget) {
  const u64 hit_cost = measure_hit_cost(plan_, *delivery_);
  slow_clocks(events_, budget, hit_cost);
  if (!delivery_->hits()) weigher_.emplace(plan_);
  const auto switch_events = [this](bool on) {
    delivery_->set_paused(!on);
    switch_samples(on);
  };
  const auto announce = [this](const at_slice& slice) {
    weigher_ ? weigher_->announce(slice) : delivery_->announce(slice);
  };
  slicer_.emplace(budget, hit_cost,
                  Slicer::Controls{.switch_events = switch_events,
                                   .announce = announce,
                                   .hits = [this] { return hits(); },
                                   .target_time = [this] { return attachment_->target_time(); },
                                   .counts_time = is_clock(events_[0].attr),
                                   .has_own_clock = plan_.hardware_takes_times()});
}

Hits Channel::hits() const {
  if (!weigher_) return delivery_->hits().value_or(Hits{});
  Hits hits = weigher_->hits();
  const Totals totals = delivery_->outcome().totals;
  hits.count += totals.filtered + totals.lost * plan_.fault_period;
  return hits;
}

void Channel::start(rings::IoLoop& loop, std::uint32_t tag) {
  delivery_->start(loop, tag);
  if (slicer_) slicer_->start(loop, tag);
}

void Channel::drain(Sink& sink) {
  Onward onward(*this, sink);
  delivery_->drain(onward);
}

u64 Channel::settle(Sink& sink, u64 taken_until) {
  Onward onward(*this, sink);
  return delivery_->settle(onward, taken_until);
}

void Channel::drain_everything(Sink& sink) {
  Onward onward(*this, sink);
  delivery_->drain_everything(onward);
}

// A group starts and stops with its leader, which comes before its members.
void Channel::switch_samples(bool on) const {
  for (std::size_t step = 0; step < open_events_.size(); ++step) {
    const OpenEvent& event = open_events_[on ? open_events_.size() - 1 - step : step];
    if (event.index < plan_.events.size())
      control_event(event.fd.get(), on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
  }
}

bool Channel::cover_cpu(u32 cpu, bool enables_samples) {
  return attachment_->cover_cpu(cpu, enables_samples && !(slicer_ && slicer_->is_paused()));
}

void Channel::finish(Sink& sink) {
  delivery_->disarm();
  for (const OpenEvent& event : open_events_) control_event(event.fd.get(), PERF_EVENT_IOC_DISABLE);
  drain_everything(sink);
  if (!slicer_) return;
  const perf_event_attr& attr = events_[0].attr;
  const std::string slowed =
      attr.sample_period == plan_.events[0].attr.sample_period
          ? ""
          : fmt::format(", slowed to {} Hz,",
                        attr.freq != 0 ? attr.sample_freq : ns_per_second / attr.sample_period);
  context_.options.notify(fmt::format("budget {:g}%: {}{} {}", 100 * context_.options.budget->share,
                                      plan_.source->name, slowed, slicer_->finish()));
}

Outcome Channel::outcome() const {
  Outcome outcome = delivery_->outcome();
  if (weigher_) outcome.totals.kept -= weigher_->dropped();
  if (slicer_ && slicer_->unfinished_faults() != 0) {
    outcome.warnings.push_back(fmt::format(
        "faults that failed, or outlasted what the budget could wait for, are missing: {}",
        slicer_->unfinished_faults()));
  }
  return outcome;
}

}  // namespace addrtop
