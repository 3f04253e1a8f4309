#include "capture/live/channel.h"

#include <fmt/format.h>

#include <cmath>

#include "events/kernel_fit.h"
#include "model/units.h"
#include "symbols/variables.h"
#include "system/system_files.h"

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
    fit_to_kernel(event.attr);
    if (event.attr.remove_on_exec == 0) {
      options.notify(
          fmt::format("this kernel keeps watching the address of {} after an exec, where it means "
                      "something else",
                      event.watch->symbol));
    }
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

// Weighs and labels the samples that leave the delivery, and shows them to the sideband. It lets
// the budget act while a drain lasts.
class Channel::Onward final : public Stage {
 public:
  Onward(Channel& channel, Sink& next) : Stage(next), channel_(channel) {}

  void on_samples(SampleBatch batch) override {
    samples_ += batch.size();
    if (SliceWeigher* weigher = channel_.weigher()) batch = weigher->pass(batch);
    if (const auto& factors = channel_.shares_.factors())
      batch = factors->scale(batch, channel_.scaled_);
    if (channel_.plan_.path == Path::mmap && channel_.plan_.has(EventRole::timer)) {
      for (const Sample* sample : batch) channel_.ticks_in_rings_ns_ += sample->period;
    }
    channel_.context_.sideband.notice(batch);
    if (channel_.index_ != 0) {
      SampleBuffer& copies = channel_.labelled_;
      copies.clear();
      for (const Sample* sample : batch)
        copies.add(*sample, extra_words(*sample)).event = channel_.index_;
      batch = copies.batch();
    }
    if (!batch.empty()) Stage::on_samples(batch);
    // A drain of few samples is long only when we are held up, which a pause would not mend.
    constexpr std::size_t many_samples = 4096;
    if (channel_.throttle_ && !channel_.has_finished_ && samples_ >= many_samples &&
        looks_at_budget_.is_due(now()))
      has_stopped_events_ |= channel_.throttle_->step_inside_drain();
  }

  // Takes what came between the start of the drain and the stop of the events.
  void drain_rest() {
    if (has_stopped_events_) channel_.delivery_->drain(*this);
  }

 private:
  Channel& channel_;
  std::size_t samples_ = 0;
  Cadence looks_at_budget_{2'000'000};
  bool has_stopped_events_ = false;
};

Channel::Channel(SourcePlan plan, u8 index, const ChannelContext& context)
    : plan_(std::move(plan)),
      index_(index),
      context_(context),
      events_(
          with_symbols_resolved(plan_.events, context.target, context.command, context.options)) {
  const DeliveryContext shared{
      plan_,
      context.target,
      context.filter,
      context.options,
      open_events_,
      context.clock,
      context.sideband,
      context.prefers_cpus,
      context.command != nullptr ? context.command->pid() : 0,
      context.sibling != nullptr ? context.sibling->delivery_.get() : nullptr};
  delivery_ = make_delivery(shared);
  if (index == 0) context.sideband.open_rings();
  if (context.options.budget != nullptr) {
    throttle_.emplace(shared, *delivery_, events_,
                      Throttle::Controls{[this](bool on) { switch_samples(on); },
                                         [this] { return attachment_->target_time(); },
                                         [this](u64 ns) { set_timer_period(ns); }});
  }
  for (const EventSpec& companion : delivery_->companions()) events_.push_back(companion);
  if (index == 0 && !context.sideband.hears_everyone())
    events_.push_back(context.sideband.task_event());
  for (std::size_t event = 0; event < plan_.events.size(); ++event) {
    context.clock.apply_to(events_[event].attr);
    shares_.prepare(events_[event]);
    delivery_->prepare(events_[event], static_cast<u16>(event));
  }
  attachment_ = attach(events_, context.command, shared, *delivery_, open_events_);
  check_events();
  if (keeps_ledgers(plan_, context.target, context.options)) endings_ = delivery_->follow_endings();
}

LastCounts Channel::last_counts() {
  return {endings_, endings_ == nullptr ? attachment_->count_faults() : nullptr, context_.filter};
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

void Channel::start(rings::IoLoop& loop, std::uint32_t tag) {
  // A command is often a launcher that chooses other CPUs at once.
  if (context_.target.kind() == Target::Kind::command) next_look_at_cpus_ = now() + ns_per_second;
  follow_usable_cpus(now());
  if (plan_.has(EventRole::timer)) first_target_time_ = attachment_->target_time();
  if (context_.options.is_delayed) target_time_at_pause_ = first_target_time_;
  delivery_->start(loop, tag);
  if (throttle_) throttle_->start(loop, tag, is_on_tasks());
}

void Channel::measure_shares(bool is_at_end) {
  shares_.measure(is_at_end);
  if (kernel() != nullptr) kernel()->scale_in_shards(shares_.factors());
}

void Channel::drain(Sink& sink) {
  measure_shares(false);
  Onward onward(*this, sink);
  delivery_->drain(onward);
  onward.drain_rest();
}

u64 Channel::settle(Sink& sink, u64 taken_until) {
  measure_shares(false);
  Onward onward(*this, sink);
  const u64 settled = delivery_->settle(onward, taken_until);
  onward.drain_rest();
  return settled;
}

void Channel::drain_everything(Sink& sink) {
  Onward onward(*this, sink);
  delivery_->drain_everything(onward);
}

void Channel::look_at_target() {
  const u64 time = now();
  follow_usable_cpus(time);
  if (time_readings_.is_due(time)) read_cpu_times();
}

// Events run only on the CPUs that the target may use, which spares whoever has the others. A run
// that is on CPUs only for want of a better way must miss nothing, and so keeps them all.
void Channel::follow_usable_cpus(u64 time) {
  constexpr u64 pause_on_all = 2 * ns_per_second;
  constexpr u64 pause_on_some = ns_per_second / 10;
  constexpr u64 rest_factor = 2000;
  if (!context_.prefers_cpus || context_.options.gate != nullptr) return;
  // A sibling with the same members has just had its turn to look at them.
  if (const Channel* sibling = context_.sibling;
      sibling != nullptr && sibling->context_.prefers_cpus && delivery_->members() != nullptr &&
      delivery_->members() == sibling->delivery_->members()) {
    if (usable_cpus_ == sibling->usable_cpus_) return;
    usable_cpus_ = sibling->usable_cpus_;
    return apply_switches(false);
  }
  if (time < next_look_at_cpus_) return;
  const u64 started = now(CLOCK_THREAD_CPUTIME_ID);
  usable_cpus_ = attachment_->usable_cpus();
  // An empty cgroup may get a member on any CPU.
  if (usable_cpus_ && (usable_cpus_->empty() || usable_cpus_->size() == online_cpus().size()))
    usable_cpus_.reset();
  if (usable_cpus_) std::ranges::sort(*usable_cpus_);
  next_look_at_cpus_ = time + std::max(usable_cpus_ ? pause_on_some : pause_on_all,
                                       rest_factor * (now(CLOCK_THREAD_CPUTIME_ID) - started));
  apply_switches(false);
}

void Channel::read_cpu_times() {
  if (!plan_.has(EventRole::timer)) {
    // Asking also makes room for BPF's news of members.
    if (Members* members = delivery_->members(); members != nullptr && !throttle_)
      members->cpu_time();
    return;
  }
  // A closed gate hides time on purpose.
  if (!attachment_->times_only_target() || context_.options.gate != nullptr) return;
  const u64 time = target_time_at_pause_.value_or(attachment_->target_time());
  cpu_times_.target_cpu_ns =
      std::max(cpu_times_.target_cpu_ns, time - std::min(time, first_target_time_));
  cpu_times_.sampled_cpu_ns =
      kernel() != nullptr ? kernel()->sum(&at_counters::sampled_ns) : ticks_in_rings_ns_;
}

void Channel::switch_samples(bool on) {
  samples_are_on_ = on;
  // A task that was being born may have missed an earlier switch, and SPE restarts its own events.
  apply_switches(is_on_tasks() || plan_.uses(Driver::spe));
}

void Channel::set_paused(bool is_paused) {
  const u64 time = plan_.has(EventRole::timer) ? attachment_->target_time() : 0;
  first_target_time_ += time - std::min(time, target_time_at_pause_.value_or(time));
  target_time_at_pause_ = is_paused ? std::optional(time) : std::nullopt;
  switch_samples(!is_paused);
}

// A group starts and stops with its leader, which comes before its members.
void Channel::apply_switches(bool repeats) {
  for (std::size_t step = 0; step < open_events_.size(); ++step) {
    OpenEvent& event = open_events_[samples_are_on_ ? open_events_.size() - 1 - step : step];
    if (event.index >= plan_.events.size()) continue;
    const bool is_wanted =
        (samples_are_on_ || (throttle_ && throttle_->keeps_on(event.spec->role))) &&
        (!usable_cpus_ ||
         std::ranges::binary_search(*usable_cpus_, static_cast<u32>(event.site.cpu)));
    if (std::exchange(event.is_on, is_wanted) != is_wanted || repeats)
      control_event(event.fd.get(), is_wanted ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE);
  }
}

// A CPU that comes online later gets its event from the changed attributes.
void Channel::set_timer_period(u64 ns) {
  events_[0].attr.freq = 0;
  events_[0].attr.sample_period = ns;
  for (const OpenEvent& event : open_events_) {
    if (event.index == 0) change_period(event.fd.get(), ns);
  }
}

bool Channel::cover_cpu(u32 cpu) {
  const bool is_covered = attachment_->cover_cpu(cpu, samples_are_on_);
  usable_cpus_.reset();
  apply_switches(false);
  return is_covered;
}

void Channel::finish(Sink& sink) {
  delivery_->disarm();
  for (const OpenEvent& event : open_events_) control_event(event.fd.get(), PERF_EVENT_IOC_DISABLE);
  // The first reading is of the moment at which the ticks ended. By the second, all have arrived.
  read_cpu_times();
  const u64 target_cpu_ns = cpu_times_.target_cpu_ns;
  has_finished_ = true;
  measure_shares(true);
  drain_everything(sink);
  const bool has_target_ended = context_.target.has_ended();
  read_cpu_times();
  if (!has_target_ended) cpu_times_.target_cpu_ns = target_cpu_ns;
  if (throttle_) throttle_->finish();
}

// Says why much of the target's CPU time was not seen, unless chance could explain that.
std::optional<std::string> Channel::explain_unseen_time() const {
  constexpr double least_tick = 4e6;
  constexpr double deviations = 5;
  if (throttle_ && throttle_->has_paused()) return {};
  const perf_event_attr& attr = events_[0].attr;
  const auto tick = static_cast<double>(throttle_ ? throttle_->longest_tick() : tick_of(attr));
  const auto real = static_cast<double>(cpu_times_.target_cpu_ns);
  const auto unseen = static_cast<double>(cpu_times_.unseen_cpu_ns());
  if (unseen <= std::max(real / 5, deviations * std::sqrt(real * std::max(tick, least_tick))))
    return {};
  std::string cause =
      "the kernel throttled the timer, or the target moved to other CPUs; -a sees those at once";
  if (is_on_tasks()) {
    cause = fmt::format(
        "a timer on tasks misses threads that live for less than a period{}; as root on the bpf "
        "path, it does not",
        attr.exclude_kernel != 0 ? ", and this user's misses the kernel" : "");
  }
  return fmt::format("{} of the target's {} of CPU time was not seen: {}",
                     format_time(cpu_times_.unseen_cpu_ns()), format_time(cpu_times_.target_cpu_ns),
                     cause);
}

Outcome Channel::outcome() const {
  Outcome outcome = delivery_->outcome();
  if (throttle_) throttle_->add_to(outcome);
  outcome.totals += cpu_times_;
  if (auto warning = shares_.warning()) outcome.warnings.push_back(std::move(*warning));
  if (auto warning =
          has_finished_ && plan_.has(EventRole::timer) ? explain_unseen_time() : std::nullopt)
    outcome.warnings.push_back(std::move(*warning));
  return outcome;
}

}  // namespace addrtop
