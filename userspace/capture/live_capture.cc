#include "capture/live_capture.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include "capture/attachment.h"
#include "capture/procfs.h"
#include "events/system_files.h"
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

KernelPipeline::Layout layout_for(const SourcePlan& plan, const Target& target) {
  KernelPipeline::Layout layout{.programs = {},
                                .lanes = target.cpus().empty() ? online_cpus() : target.cpus(),
                                .lane_limit = cpu_number_limit()};
  for (const EventSpec& event : plan.events) layout.programs.push_back(program_for(event.role));
  if (!target.ids().empty()) layout.programs.push_back(Program::follow_fork);
  layout.settings.fault_period = plan.fault_period;
  layout.settings.scope_uid = target.uid();
  layout.settings.pid_namespace = own_pid_namespace();
  layout.settings.event_count = static_cast<u32>(plan.events.size());
  return layout;
}

// Only a command that has yet to exec can have events of its own on every CPU at little cost.
EventSite sideband_site(const Target& target, const Command* command) {
  if (target.kind() != Target::Kind::command) return {};
  return {.task = static_cast<int>(command->pid()), .starts_at_exec = !command->is_loaded()};
}

class LiveCapture final : public Capture {
 public:
  LiveCapture(const SourcePlan& plan, const std::vector<EventSpec>& events, const Target& target,
              const Command* command, const Filter& filter, const CaptureOptions& options)
      : target_(target),
        pipeline_(options, filter, layout_for(plan, target)),
        sideband_(sideband_site(target, command), online_cpus()),
        attachment_(events, target, command, pipeline_, sideband_) {
    at_event* identity = pipeline_.object().control().events;
    for (const EventSpec& event : events) {
      const bool stores = event.watch && event.watch->writes_only;
      *identity++ = {event.watch ? event.attr.bp_addr : event.attr.config, event.attr.type,
                     stores ? u32{AT_OP_STORE} : 0};
    }
    // After the sideband has begun, so that no change falls between the two.
    for (const u32 pid : target.processes()) sideband_.adopt(pid);
    if (target.kind() == Target::Kind::command) {
      command->is_loaded() ? sideband_.adopt(command->pid()) : sideband_.expect(command->pid());
    }
    if (attachment_.fell_back_to_cpus()) {
      options.notify(
          "the target has too many or too short-lived threads to attach to each; "
          "sampling on every CPU, and picking it out in the kernel");
    }
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    pipeline_.watch_rings(loop, tag);
    sideband_.watch_rings(loop, tag);
    set_armed(1);
  }

  void drain(Sink& sink) override {
    Noticing noticing(sideband_, sink);
    pipeline_.drain(noticing);
    sideband_.read_rings();
  }

  void checkpoint(Sink& sink) override {
    has_ended_ = target_.has_ended();
    Noticing noticing(sideband_, sink);
    const u64 settled = pipeline_.settle(noticing, now() - time_in_flight);
    sideband_.deliver(sink);
    sink.on_checkpoint({totals(), settled});
  }

  [[nodiscard]] bool has_ended() const override { return has_ended_; }

  void finish(Sink& sink) override {
    set_armed(0);
    attachment_.disable();
    Noticing noticing(sideband_, sink);
    pipeline_.drain_everything(noticing);
    sideband_.deliver(sink);
    Outcome outcome{.totals = totals()};
    outcome.totals.skipped = attachment_.skipped_samples();
    sink.on_end(outcome);
  }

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

  void set_armed(u32 armed) { std::atomic_ref(pipeline_.object().control().armed).store(armed); }

  [[nodiscard]] Totals totals() const {
    Totals totals = pipeline_.totals();
    sideband_.add_to(totals);
    return totals;
  }

  const Target& target_;
  KernelPipeline pipeline_;
  Sideband sideband_;
  Attachment attachment_;
  bool has_ended_ = false;
};

}  // namespace

RunInfo describe_live_run(const SourcePlan& plan, const Target& target) {
  RunInfo info;
  info.source = plan.source;
  info.path = "bpf";
  info.target = target.description();
  for (const EventSpec& event : plan.events) info.events.push_back(event.name);
  info.latency_unit = plan.latency_unit;
  info.host = describe_host();
  return info;
}

std::unique_ptr<Capture> open_live_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           const CaptureOptions& options) {
  raise_descriptor_limit();
  return std::make_unique<LiveCapture>(plan,
                                       with_symbols_resolved(plan.events, target, command, options),
                                       target, command, filter, options);
}

}  // namespace addrtop
