#include "capture/live_capture.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "capture/address_recovery.h"
#include "capture/attachment.h"
#include "capture/fault_pairing.h"
#include "capture/refusals.h"
#include "model/clock.h"
#include "symbols/variables.h"

namespace addrtop {
namespace {

// A sample has its time a moment before it has its place in a ring.
constexpr u64 time_in_flight = 10'000'000;

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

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
              CaptureOptions options, bool hears_everyone)
      : target_(target),
        options_(std::move(options)),
        events_(with_symbols_resolved(plan.events, target, command, options_)),
        clock_(hardware_takes_times(plan)),
        sideband_(clock_, hears_everyone) {
    const DeliveryContext context{plan, target, filter, options_, open_events_, clock_, sideband_};
    delivery_ = make_delivery(context);
    for (const EventSpec& companion : delivery_->companions()) events_.push_back(companion);
    if (!hears_everyone) events_.push_back(sideband_.task_event());
    for (std::size_t index = 0; index < plan.events.size(); ++index) {
      clock_.apply_to(events_[index].attr);
      delivery_->prepare(events_[index], static_cast<u16>(index));
    }
    attach(events_, command, context, *delivery_, open_events_);
    check_events(plan);

    // After the sideband has begun, so that no change falls between the two.
    for (const u32 pid : target.processes()) sideband_.adopt(pid);
    if (target.kind() == Target::Kind::command) {
      command->is_loaded() ? sideband_.adopt(command->pid()) : sideband_.expect(command->pid());
    }
  }

  void describe(RunInfo& info) override {
    info.start_time = clock_.now();
    info.start_wall_time = now(CLOCK_REALTIME);
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    sideband_.watch_rings(loop, tag);
    delivery_->start(loop, tag);
  }

  void drain(Sink& sink) override {
    Noticing noticing(sideband_, sink);
    delivery_->drain(noticing);
  }

  void checkpoint(Sink& sink) override {
    has_ended_ = target_.has_ended();
    Noticing noticing(sideband_, sink);
    const u64 time = clock_.now();
    const u64 settled = delivery_->settle(noticing, time - std::min(time, time_in_flight));
    sideband_.deliver(sink);
    sink.on_checkpoint({outcome().totals, settled});
  }

  [[nodiscard]] bool has_ended() const override { return has_ended_; }

  void finish(Sink& sink) override {
    delivery_->disarm();
    for (const OpenEvent& event : open_events_)
      control_event(event.fd.get(), PERF_EVENT_IOC_DISABLE);
    Noticing noticing(sideband_, sink);
    delivery_->drain_everything(noticing);
    sideband_.deliver(sink);
    sink.on_end(outcome());
  }

  [[nodiscard]] std::span<at_recipe_set> recipes() const { return delivery_->recipes(); }

 private:
  class Noticing final : public Stage {
   public:
    Noticing(Sideband& sideband, Sink& next) : Stage(next), sideband_(sideband) {}
    void on_samples(SampleBatch batch) override {
      sideband_.notice(batch);
      Stage::on_samples(batch);
    }

   private:
    Sideband& sideband_;
  };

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

  const Target& target_;
  CaptureOptions options_;
  std::vector<EventSpec> events_;
  EventClock clock_;
  Sideband sideband_;
  std::unique_ptr<Delivery> delivery_;
  OpenEvents open_events_;
  bool has_ended_ = false;
};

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
  auto capture = std::make_unique<LiveCapture>(plan, target, command, filter, options,
                                               may_watch_cpus(privileges) && !follows_command);
  if (plan.source == "faults" && plan.path == Path::mmap)
    return with_paired_faults(std::move(capture), plan);
  if (plan.source != "timer") return capture;
  if (plan.events[0].attr.exclude_kernel != 0)
    options.notify("this user may not sample the kernel, so the time spent there is left out");
  const std::span<at_recipe_set> recipes = capture->recipes();
  return with_recovered_addresses(std::move(capture), recipes, filter, options.extra);
}

SourceRequest with_own_privileges(SourceRequest request) {
  const Privileges privileges = current_privileges();
  request.can_use_bpf = !obstacle_to_bpf(privileges);
  // Who may not open any event should hear that, and not of a consequence.
  request.can_sample_kernel = may_sample_kernel(privileges) || obstacle_to_perf(privileges, false);
  return request;
}

}  // namespace addrtop
