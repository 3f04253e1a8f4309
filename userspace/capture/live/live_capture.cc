#include "capture/live/live_capture.h"

#include <fmt/format.h>

#include "capture/budget/calibration.h"
#include "capture/budget/slicer.h"
#include "capture/delivery/attachment.h"
#include "capture/stages/address_recovery.h"
#include "capture/stages/fault_pairing.h"
#include "model/clock.h"
#include "rings/bpf_ring.h"
#include "symbols/variables.h"
#include "system/cpu_watch.h"
#include "system/descriptor_limit.h"
#include "system/privileges.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// A sample has its time a moment before it has its place in a ring.
constexpr u64 time_in_flight = 10'000'000;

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

bool uses(const SourcePlan& plan, Driver driver) {
  return std::ranges::count(plan.events, driver, &EventSpec::driver) != 0;
}

bool hardware_takes_times(const SourcePlan& plan) {
  return uses(plan, Driver::spe) || (plan.path == Path::mmap && uses(plan, Driver::pebs));
}

std::unique_ptr<Delivery> make_delivery(const DeliveryContext& context) {
  if (uses(context.plan, Driver::spe)) return make_spe_delivery(context);
  return context.plan.path == Path::bpf ? make_bpf_delivery(context) : make_ring_delivery(context);
}

class LiveCapture final : public Capture {
 public:
  LiveCapture(const SourcePlan& plan, const Target& target, Command* command, const Filter& filter,
              CaptureOptions options, bool hears_everyone, std::size_t largest_ring)
      : plan_(plan),
        target_(target),
        command_(command),
        options_(std::move(options)),
        events_(with_symbols_resolved(plan.events, target, command, options_)),
        clock_(hardware_takes_times(plan)),
        sideband_(clock_, hears_everyone, largest_ring) {
    const DeliveryContext context{plan, target, filter, options_, open_events_, clock_, sideband_};
    delivery_ = make_delivery(context);
    sideband_.open_rings();
    if (options_.budget != nullptr) fit_budget(*options_.budget);
    for (const EventSpec& companion : delivery_->companions()) events_.push_back(companion);
    if (!hears_everyone) events_.push_back(sideband_.task_event());
    for (std::size_t index = 0; index < plan.events.size(); ++index) {
      clock_.apply_to(events_[index].attr);
      delivery_->prepare(events_[index], static_cast<u16>(index));
    }
    attachment_ = attach(events_, command, context, *delivery_, open_events_);
    check_events(plan);
  }

  void describe(RunInfo& info) override {
    info.start_time = clock_.now();
    info.start_wall_time = now(CLOCK_REALTIME);
  }

  void meet_target() override {
    if (sideband_.is_started()) return;
    sideband_.start();
    // After the sideband has begun, so that no change falls between the two.
    for (const u32 pid : target_.processes()) sideband_.adopt(pid);
    if (target_.kind() == Target::Kind::command) {
      command_->is_loaded() ? sideband_.adopt(command_->pid()) : sideband_.expect(command_->pid());
    }
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    meet_target();
    sideband_.watch_rings(loop, tag);
    delivery_->start(loop, tag);
    if (slicer_) slicer_->start(loop, tag);
  }

  void drain(Sink& sink) override {
    Noticing noticing(*this, sink);
    delivery_->drain(noticing);
    if (slicer_) slicer_->step();
  }

  void checkpoint(Sink& sink) override {
    // Asking /proc is a quarter of what an idle capture costs.
    if (!slicer_ || looks_at_target_.is_due(now())) has_ended_ = target_.has_ended();
    Noticing noticing(*this, sink);
    const u64 time = clock_.now();
    u64 settled = delivery_->settle(noticing, time - std::min(time, time_in_flight));
    if (skips_fleeting_processes()) {
      settled = sideband_.deliver_sampled(sink, settled);
    } else {
      sideband_.deliver(sink);
    }
    for (const u32 cpu : cpus_.take_arrivals()) cover_cpu(cpu);
    sink.on_checkpoint({outcome().totals, settled});
    if (slicer_) slicer_->step();
  }

  [[nodiscard]] bool has_ended() const override { return has_ended_; }

  void finish(Sink& sink) override {
    delivery_->disarm();
    for (const OpenEvent& event : open_events_)
      control_event(event.fd.get(), PERF_EVENT_IOC_DISABLE);
    Noticing noticing(*this, sink);
    delivery_->drain_everything(noticing);
    sideband_.deliver(sink);
    if (slicer_) {
      options_.notify(fmt::format("budget {:g}%: {} {}", 100 * options_.budget->share,
                                  describe_rate(), slicer_->finish()));
    }
    sink.on_end(outcome());
  }

  [[nodiscard]] std::span<at_recipe_set> recipes() const { return delivery_->recipes(); }
  // The others need each process at once: to pick out samples, or to probe its allocator.
  [[nodiscard]] bool skips_fleeting_processes() const {
    return slicer_ && plan_.path == Path::bpf && !uses(plan_, Driver::spe) && !options_.grouping &&
           !options_.allocations;
  }
  [[nodiscard]] SliceGate* gate() { return gate_ ? &*gate_ : nullptr; }

 private:
  class Noticing final : public Stage {
   public:
    Noticing(LiveCapture& capture, Sink& next) : Stage(next), capture_(capture) {}
    void on_samples(SampleBatch batch) override {
      if (capture_.gate_) batch = capture_.gate_->pass(batch);
      capture_.sideband_.notice(batch);
      if (!batch.empty()) Stage::on_samples(batch);
    }

   private:
    LiveCapture& capture_;
  };

  void fit_budget(Budget& budget) {
    const u64 hit_cost = measure_hit_cost(plan_, *delivery_);
    slow_clocks(events_, budget, hit_cost);
    if (!delivery_->hits()) gate_.emplace(plan_, hardware_takes_times(plan_));
    slicer_.emplace(budget, hit_cost,
                    Slicer::Controls{
                        .switch_events = [this](unsigned long request) { switch_samples(request); },
                        .announce =
                            [this](const at_slice& slice) {
                              gate_ ? gate_->announce(slice) : delivery_->announce(slice);
                            },
                        .hits = [this] { return hits(); },
                        .target_time = [this] { return attachment_->target_time(); },
                        .counts_time = is_clock(events_[0].attr),
                        .has_own_clock = hardware_takes_times(plan_)});
  }

  [[nodiscard]] Hits hits() const {
    if (!gate_) return delivery_->hits().value_or(Hits{});
    Hits hits = gate_->hits();
    const Totals totals = delivery_->outcome().totals;
    hits.count += totals.filtered + totals.lost * plan_.fault_period;
    return hits;
  }

  void switch_samples(unsigned long request) {
    delivery_->set_paused(request == PERF_EVENT_IOC_DISABLE);
    for (auto event = open_events_.rbegin(); event != open_events_.rend(); ++event) {
      if (event->index < plan_.events.size()) control_event(event->fd.get(), request);
    }
  }

  [[nodiscard]] std::string describe_rate() const {
    const perf_event_attr& attr = events_[0].attr;
    if (attr.sample_period == plan_.events[0].attr.sample_period) return plan_.source;
    return fmt::format("{}, slowed to {} Hz,", plan_.source,
                       attr.freq != 0 ? attr.sample_freq : ns_per_second / attr.sample_period);
  }

  // It may have gone again, or we may have given up a privilege, so a refusal ends nothing.
  void cover_cpu(u32 cpu) {
    std::string obstacle = "it was not there when the events were opened";
    try {
      if (attachment_->cover_cpu(cpu, !slicer_ || !slicer_->is_paused())) {
        uncovered_cpus_.erase(cpu);
        return options_.notify(
            fmt::format("CPU {} has come online, and is covered from now on", cpu));
      }
    } catch (const std::runtime_error& error) {
      obstacle = error.what();
      cpus_.forget(cpu);
    }
    if (uncovered_cpus_.insert(cpu).second)
      options_.notify(
          fmt::format("warning: CPU {} has come online, but is not sampled: {}", cpu, obstacle));
  }

  void check_events(const SourcePlan& plan) const {
    if (open_events_.empty() && !target_.cpus().empty()) {
      throw usage_error(fmt::format("none of the chosen CPUs has {}", plan.events.back().name),
                        "give -C others");
    }
    for (std::size_t index = 0; index < plan.events.size(); ++index) {
      if (events_[index].attr.precise_ip != 1 || plan.events[index].attr.precise_ip < 2) continue;
      options_.notify(
          fmt::format("{} has only precision 1 here: its ip is that of the next instruction",
                      events_[index].name));
    }
  }

  [[nodiscard]] Outcome outcome() const {
    Outcome outcome = delivery_->outcome();
    sideband_.add_to(outcome.totals);
    if (gate_) outcome.totals.kept -= gate_->dropped();
    if (slicer_ && slicer_->unfinished_faults() != 0) {
      outcome.warnings.push_back(fmt::format(
          "faults that failed, or outlasted what the budget could wait for, are missing: {}",
          slicer_->unfinished_faults()));
    }
    if (!uncovered_cpus_.empty()) {
      outcome.warnings.push_back(fmt::format("CPU {} came online, and could not be sampled",
                                             fmt::join(uncovered_cpus_, ", ")));
    }
    if (sideband_.hidden_processes() != 0) {
      outcome.warnings.push_back(
          fmt::format("the mappings of {} sampled processes could not be read, so their samples "
                      "lack names; another user's take CAP_SYS_PTRACE",
                      sideband_.hidden_processes()));
    }
    const bool is_on_tasks = !open_events_.empty() && open_events_[0].site.is_on_task();
    if (is_on_tasks && !sideband_.set_id_programs().empty()) {
      outcome.warnings.push_back(
          fmt::format("the kernel stops sampling a task when it runs a set-id program, so {} and "
                      "its children are missing; "
                      "as root, -G or -a covers them",
                      fmt::join(sideband_.set_id_programs(), ", ")));
    }
    return outcome;
  }

  const SourcePlan& plan_;
  const Target& target_;
  const Command* command_;
  CpuWatch cpus_;  // first, so that no CPU comes unnoticed while the events are opened
  CaptureOptions options_;
  std::vector<EventSpec> events_;
  EventClock clock_;
  Sideband sideband_;
  std::unique_ptr<Delivery> delivery_;
  OpenEvents open_events_;
  std::unique_ptr<Attachment> attachment_;
  std::optional<SliceGate> gate_;
  std::optional<Slicer> slicer_;
  std::set<u32> uncovered_cpus_;
  Cadence looks_at_target_{ns_per_second / 3};
  bool has_ended_ = false;
};

// Halves the rings until the kernel lets us lock them all.
std::unique_ptr<LiveCapture> open_with_fitting_rings(const SourcePlan& plan, const Target& target,
                                                     Command* command, const Filter& filter,
                                                     CaptureOptions options, bool hears_everyone) {
  const std::size_t cpus = online_cpus().size();
  const std::size_t first_size = perf_ring_size(options.ring_size, cpus, plan.events.size());
  std::size_t largest_ring = ~std::size_t{0};
  for (std::size_t size = first_size;; size /= 2) {
    try {
      auto capture = std::make_unique<LiveCapture>(plan, target, command, filter, options,
                                                   hears_everyone, largest_ring);
      const bool was_cut_beforehand =
          plan.path == Path::mmap && !options.ring_size &&
          size * plan.events.size() <= rings::default_ring_size(cpus) / 8;
      if (size != first_size || was_cut_beforehand) {
        options.notify(
            fmt::format("the limit on locked memory leaves {} for each perf ring, so bursts may be "
                        "lost; ulimit -l raises it",
                        format_size(size)));
      }
      return capture;
    } catch (const RingRefusal&) {
      if (size <= 2 * rings::page_size()) throw;
    }
    largest_ring = size / 2;
    // BPF's rings are not locked memory.
    if (plan.path == Path::mmap || uses(plan, Driver::spe)) options.ring_size = largest_ring;
  }
}

}  // namespace

RunInfo describe_live_run(const SourcePlan& plan, const Target& target) {
  RunInfo info;
  info.source = plan.source;
  info.path = name_of(plan.path);
  info.hardware_filter = plan.hardware_filter;
  info.target = target.description();
  for (const EventSpec& event : plan.events) info.events.push_back(event.name);
  info.latency_unit = plan.latency_unit;

  return info;
}

std::unique_ptr<Capture> open_live_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           const CaptureOptions& options) {
  raise_descriptor_limit();
  const Privileges privileges = current_privileges();
  const bool on_whole_cpus =
      target.kind() == Target::Kind::system || target.kind() == Target::Kind::cgroup;
  auto obstacle = plan.path == Path::bpf ? obstacle_to_bpf(privileges) : std::nullopt;
  if (!obstacle) obstacle = obstacle_to_perf(privileges, on_whole_cpus);
  if (obstacle) throw std::move(*obstacle);

  // A command's own sideband spares all other processes, but a running target would need one on
  // every thread and CPU.
  const bool follows_command =
      target.kind() == Target::Kind::command && std::ranges::none_of(plan.events, is_ibs);
  auto capture = open_with_fitting_rings(plan, target, command, filter, options,
                                         may_watch_cpus(privileges) && !follows_command);
  if (plan.source == "faults" && plan.path == Path::mmap) {
    SliceGate* gate = capture->gate();
    return with_paired_faults(std::move(capture), plan, gate);
  }
  if (plan.source != "timer") return capture;
  if (plan.events[0].attr.exclude_kernel != 0)
    options.notify("this user may not sample the kernel, so the time spent there is left out");
  const std::span<at_recipe_set> recipes = capture->recipes();
  const bool holds_events = capture->skips_fleeting_processes();
  return with_recovered_addresses(std::move(capture), recipes, filter, options.extra, holds_events);
}

SourceRequest with_own_privileges(SourceRequest request) {
  const Privileges privileges = current_privileges();
  request.can_use_bpf = !obstacle_to_bpf(privileges);
  // Who may not open any event should hear that, and not of a consequence.
  request.can_sample_kernel = may_sample_kernel(privileges) || obstacle_to_perf(privileges, false);
  return request;
}

}  // namespace addrtop
