#include "capture/live/live_capture.h"

#include <fmt/format.h>

#include <deque>
#include <set>

#include "capture/allocs/heap_setup.h"
#include "capture/bpf/kernel_pipeline.h"
#include "capture/bpf/kernel_support.h"
#include "capture/budget/fault_settler.h"
#include "capture/budget/governor.h"
#include "capture/delivery/placement.h"
#include "capture/live/channel.h"
#include "capture/live/gate.h"
#include "capture/marks/layout.h"
#include "capture/marks/marks_stage.h"
#include "capture/sideband/shared_sideband.h"
#include "capture/stages/address_recovery.h"
#include "capture/stages/device_users.h"
#include "capture/stages/fault_pairing.h"
#include "capture/stages/kernel_typing.h"
#include "capture/stages/page_lookup.h"
#include "capture/stages/usage_meter.h"
#include "model/clock.h"
#include "sources/source.h"
#include "system/cpu_watch.h"
#include "system/privileges.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

// The end of a capture's stages, which are made before the sink that each call names.
struct Outlet final : Sink {
  void on_samples(SampleBatch batch) override { sink->on_samples(batch); }
  void on_process_event(const ProcessEvent& event) override { sink->on_process_event(event); }
  void on_checkpoint(const Checkpoint& checkpoint) override { sink->on_checkpoint(checkpoint); }
  void on_end(const Outcome& outcome) override { sink->on_end(outcome); }

  Sink* sink = nullptr;
};

// A sideband on a command's tasks spares all other processes. But it would be switched and
// inherited with them, and a running target would need one on every thread and CPU.
bool should_hear_everyone(const Target& target, bool is_on_cpus) {
  return may_watch_cpus(current_privileges()) &&
         (target.kind() != Target::Kind::command || is_on_cpus);
}

bool is_path_that_stages_seek(std::string_view path) {
  return is_path_of_device(path) || path.starts_with(marks::mapping_name);
}

class LiveCapture final : public Capture {
 public:
  LiveCapture(const SourcePlan& plan, const Target& target, Command* command, const Filter& filter,
              CaptureOptions options, std::size_t largest_ring)
      : plan_(plan),
        target_(target),
        command_(command),
        filter_(filter),
        options_(std::move(options)),
        prefers_cpus_(prefers_cpus(plan, target, options_)),
        host_(sibling_to_join()),
        shared_(host_ != nullptr ? host_->shared_
                                 : std::make_shared<SharedSideband>(plan.hardware_takes_times(),
                                                                    sideband_setup(largest_ring))) {
    auto* sibling = dynamic_cast<LiveCapture*>(options_.sibling);
    const ChannelContext context{
        target, command,   filter,        options_,
        clock_, sideband_, prefers_cpus_, sibling != nullptr ? &sibling->channels_[0] : nullptr};
    // A row of the kernel's table does not tell its event, and the library's results must.
    if (gate_ != nullptr && options_.grouping && plan.source->measure == Measure::events) {
      for (const EventSpec& event : plan.events) {
        SourcePlan single = plan;
        single.events = {event};
        channels_.emplace_back(single, static_cast<u8>(channels_.size()), context);
      }
    } else {
      channels_.emplace_back(plan, 0, context);
    }
    if (gate_ != nullptr) gate_->connect([this](bool on) { switch_samples(on); });
    if (gate_ == nullptr && options_.budget == nullptr) {
      // A task is announced as ended before it has freed its memory and is a zombie.
      sideband_.listen([this](const ProcessEvent& event) {
        if (event.kind == ProcessEvent::Kind::exit) expects_end_until_ = now() + ns_per_second;
      });
    }
  }

  ~LiveCapture() override {
    if (gate_ != nullptr) gate_->connect({});
  }

  // Stages are added from the sink backward.
  void add_stages(const PageLookups& lookups, RunInfo& info) {
    if (NameProbes& probes = sideband_.names().probes();
        options_.wait_for_kernel_types != 0 && probes.is_loaded())
      stages_.push_back(
          make_kernel_typing(probes, options_.wait_for_kernel_types, options_.is_sharded, entry()));
    stages_.push_back(make_marks_stage(target_, plan_.hardware_takes_times(), entry()));
    if (options_.allocations)
      stages_.push_back(make_heap_stage(target_, command_, options_, info, entry()));
    if (settles_faults(plan_, target_, options_)) add_settler();
    if (options_.describes_memory) stages_.push_back(make_usage_meter(entry()));
    if (lookups.has_any()) stages_.push_back(make_page_lookup(lookups, info.host, entry()));
    if (plan_.has(EventRole::fault_entry) && plan_.path == Path::mmap)
      stages_.push_back(make_fault_pairing(plan_, channels_[0].weigher(), entry()));
    if (plan_.has(EventRole::timer)) {
      const auto recipes =
          kernel() != nullptr ? kernel()->object().recipes() : std::span<at_recipe_set>();
      stages_.push_back(make_address_recovery(recipes, sideband_, filter_, plan_.extra,
                                              skips_fleeting_processes(), entry()));
    }
    info.start_time = clock_.now();
    info.start_wall_time = now(CLOCK_REALTIME);
  }

  [[nodiscard]] KernelPipeline* kernel() override { return channels_[0].kernel(); }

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
    started_ = now();
    if (host_ == nullptr) sideband_.watch_rings(loop, tag);
    for (const auto& stage : stages_) stage->watch(loop, tag);
    if (settler_ != nullptr) settler_->start(first_members());
    for (Channel& channel : channels_) channel.start(loop, tag);
    keep_gate_closed();
  }

  void drain(Sink& sink) override {
    outlet_.sink = &sink;
    for (Channel& channel : channels_) channel.drain(entry());
    for (const auto& stage : stages_) stage->poll();
    keep_gate_closed();
    for (Channel& channel : channels_) channel.keep_budget();
  }

  void switch_sampling(bool on) override {
    is_paused_ = !on;
    repeats_switch_ = true;
    for (Channel& channel : channels_) channel.set_paused(!on);
  }

  void gather(Sink& sink) override {
    outlet_.sink = &sink;
    // Asking /proc is a quarter of what an idle capture costs. A gate's owner ends the run itself.
    if (gate_ == nullptr && host_ == nullptr && looks_at_target_.is_due(now()))
      has_ended_ = target_.has_ended();
    const Pace pace = gate_ != nullptr ? gate_->pace : Pace::usual;
    const bool is_whole = pace == Pace::all && take_everything();
    gathered_ = {settle(pace, is_whole), is_whole};
    shared_->ask(entry(), gathered_->settled, has_other_input());
  }

  void checkpoint(Sink& sink) override {
    if (!gathered_) gather(sink);
    auto [settled, is_whole] = std::exchange(gathered_, {}).value();
    if (skips_fleeting_processes()) {
      settled = shared_->deliver_sampled();
    } else {
      shared_->deliver();
    }
    if (now() < expects_end_until_) has_ended_ = target_.has_ended();
    if (options_.budget != nullptr)
      options_.budget->governor->charge_announcements(sideband_.take_record_count());
    for (const u32 cpu : cpus_.take_arrivals()) cover_cpu(cpu);
    for (Channel& channel : channels_) channel.look_at_target();
    if (std::exchange(repeats_switch_, false)) switch_samples(!is_paused_);

    Totals totals = outcome().totals;
    // Once the tables have been emptied, BPF's totals take whatever is under way for lost.
    if (is_whole && options_.grouping) lost_at_rest_ = totals.lost;
    totals.lost = lost_at_rest_.value_or(totals.lost);
    settled_ = std::max(settled_, settled);
    entry().on_checkpoint({totals, settled_});
    for (Channel& channel : channels_) channel.keep_budget();
  }

  [[nodiscard]] bool is_pressed() const override {
    return !skips_fleeting_processes() || has_other_input() || sideband_.is_pressed();
  }

  [[nodiscard]] bool has_ended() const override {
    return host_ != nullptr ? host_->has_ended_ : has_ended_;
  }

  void finish(Sink& sink) override {
    outlet_.sink = &sink;
    if (gate_ != nullptr) gate_->close();
    if (settler_ != nullptr) settler_->stop();
    for (Channel& channel : channels_) channel.finish(entry());
    shared_->ask(entry(), end_of_time, true);
    shared_->deliver();
    entry().on_end(outcome());
  }

 private:
  struct Gathered {
    u64 settled;
    bool is_whole;
  };

  // A budget measures its costs on our own task.
  [[nodiscard]] Sideband::Setup sideband_setup(std::size_t largest_ring) const {
    const bool is_on_cpus = prefers_cpus_ || target_.kind() == Target::Kind::system;
    return {.hears_everyone = should_hear_everyone(target_, prefers_cpus_),
            .expects_events_on_tasks = !is_on_cpus || options_.budget != nullptr,
            .names_addresses = options_.names_addresses,
            .largest_ring = largest_ring,
            .is_needed_at_once = is_path_that_stages_seek};
  }

  // Returns the sibling if we can share its sideband. The rings there tell of throttling without
  // naming the source, so only one capture may have events that write to them.
  [[nodiscard]] const LiveCapture* sibling_to_join() const {
    const auto* sibling = dynamic_cast<const LiveCapture*>(options_.sibling);
    if (sibling == nullptr || !skips_fleeting_processes() || !sibling->skips_fleeting_processes() ||
        !sibling->sideband_.hears_everyone() || can_be_throttled())
      return nullptr;
    return sibling->host_ != nullptr ? sibling->host_ : sibling;
  }

  [[nodiscard]] bool can_be_throttled() const {
    return std::ranges::any_of(
        plan_.events, [](const EventSpec& event) { return addrtop::can_be_throttled(event.attr); });
  }

  [[nodiscard]] bool has_other_input() const {
    return std::ranges::any_of(stages_, &CaptureStage::has_input);
  }

  Sink& entry() { return stages_.empty() ? static_cast<Sink&>(outlet_) : *stages_.back(); }
  [[nodiscard]] bool is_open() const { return gate_ == nullptr ? !is_paused_ : gate_->is_open(); }

  void add_settler() {
    const bool is_by_thread = target_.kind() == Target::Kind::threads;
    auto settler = std::make_unique<FaultSettler>(
        *options_.budget,
        FaultSettler::Setup{.source = live_fault_counts(is_by_thread, command_, kernel(),
                                                        channels_[0].last_counts()),
                            .thinning = [this] { return channels_[0].take_thinning(); },
                            .least_period = plan_.fault_period,
                            .is_by_thread = is_by_thread,
                            .has_latencies = plan_.has(EventRole::fault_entry),
                            .has_filter = !filter_.keeps_everything()},
        entry());
    settler_ = settler.get();
    stages_.push_back(std::move(settler));
  }

  // The target's threads if it is made of those, and else its processes.
  [[nodiscard]] std::vector<u32> first_members() const {
    if (target_.kind() == Target::Kind::command) return {command_->pid()};
    return target_.kind() == Target::Kind::threads ? target_.ids() : target_.processes();
  }

  void switch_samples(bool on) {
    for (Channel& channel : channels_) channel.switch_samples(on);
  }

  // Other runs need each process at once: to pick out samples, or to probe its allocator. With
  // shards, the sideband sees too few of the samples to tell what they need.
  [[nodiscard]] bool skips_fleeting_processes() const {
    return options_.budget != nullptr && plan_.path == Path::bpf && !plan_.uses(Driver::spe) &&
           !options_.grouping && !options_.allocations && !options_.is_sharded;
  }

  // How long before now a sample that is not in a ring yet may have been taken. Somebody may be
  // waiting for the first samples, so at the start it pays to ask the programs.
  u64 flight_time() {
    // A fault has its time just before the programs count it.
    constexpr u64 time_until_counted = 100'000;
    if (now() - started_ > 2 * time_in_flight || plan_.path != Path::bpf || plan_.uses(Driver::spe))
      return time_in_flight;
    for (Channel& channel : channels_) {
      channel.drain(entry());
      if (!channel.kernel()->is_caught_up()) return time_in_flight;
    }
    return time_until_counted;
  }

  // Returns the time up to which the stages have every sample.
  u64 settle(Pace pace, bool is_whole) {
    const u64 time = clock_.now();
    const u64 taken_until = pace == Pace::usual ? time - std::min(time, flight_time()) : time;
    u64 settled = taken_until;
    for (Channel& channel : channels_) {
      // SPE's way to settle would restart its events.
      if (is_whole || (plan_.uses(Driver::spe) && !is_open())) {
        channel.drain(entry());
      } else {
        settled = std::min(settled, channel.settle(entry(), taken_until));
      }
    }
    keep_gate_closed();
    return settled;
  }

  // SPE's delivery enables an event again after its buffer was full.
  void keep_gate_closed() {
    if (!plan_.uses(Driver::spe)) return;
    const auto held = gate_ != nullptr ? gate_->hold() : std::unique_lock<std::mutex>();
    if (!is_open()) switch_samples(false);
  }

  // Empties the kernel's tables too. Returns false if the gate is open, since it must stay closed
  // while they are read.
  bool take_everything() {
    const auto held = options_.grouping ? gate_->hold() : std::unique_lock<std::mutex>();
    if (gate_->is_open()) return false;
    // For BPF's rings alone, the wait for running programs would be milliseconds for nothing.
    if (!options_.grouping && plan_.path == Path::bpf) return true;
    for (Channel& channel : channels_) channel.drain_everything(entry());
    return true;
  }

  // The CPU may have gone again, or we may have given up a privilege, so a refusal ends nothing.
  void cover_cpu(u32 cpu) {
    std::string obstacle = "it was not there when the events were opened";
    try {
      const auto held = gate_ != nullptr ? gate_->hold() : std::unique_lock<std::mutex>();
      bool is_covered = true;
      for (Channel& channel : channels_) is_covered &= channel.cover_cpu(cpu);
      if (is_covered) {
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
          as_warning(fmt::format("CPU {} has come online, but is not sampled: {}", cpu, obstacle)));
  }

  [[nodiscard]] Outcome outcome() const {
    Outcome outcome;
    for (const Channel& channel : channels_) outcome += channel.outcome();
    sideband_.add_to(outcome.totals, host_ == nullptr);
    if (!uncovered_cpus_.empty()) {
      outcome.warnings.push_back(fmt::format("CPU {} came online, and could not be sampled",
                                             fmt::join(uncovered_cpus_, ", ")));
    }
    if (host_ == nullptr && sideband_.hidden_processes() != 0) {
      outcome.warnings.push_back(
          fmt::format("the mappings of {} sampled processes could not be read, so their samples "
                      "lack names; another user's take CAP_SYS_PTRACE",
                      sideband_.hidden_processes()));
    }
    if (channels_[0].is_on_tasks() && !sideband_.set_id_programs().empty()) {
      outcome.warnings.push_back(
          fmt::format("the kernel stops sampling a task when it runs a set-id program, so {} and "
                      "its children are missing; as root, -G or -a covers them",
                      fmt::join(sideband_.set_id_programs(), ", ")));
    }
    return outcome;
  }

  const SourcePlan& plan_;
  const Target& target_;
  const Command* command_;
  const Filter& filter_;
  CpuWatch cpus_;  // before the channels, so that no CPU comes unnoticed while events are opened
  CaptureOptions options_;
  Gate* gate_ = options_.gate;
  bool prefers_cpus_;
  const LiveCapture* host_;  // the sibling whose sideband we share; null if we made our own
  std::shared_ptr<SharedSideband> shared_;
  EventClock& clock_ = shared_->clock();
  Sideband& sideband_ = shared_->sideband();
  std::deque<Channel> channels_;
  Outlet outlet_;
  std::vector<std::unique_ptr<CaptureStage>> stages_;  // from the outlet backward
  FaultSettler* settler_ = nullptr;                    // among the stages, or null
  std::set<u32> uncovered_cpus_;
  Cadence looks_at_target_{ns_per_second / 3};
  std::optional<Gathered> gathered_;  // for the next checkpoint
  u64 started_ = 0;                   // this time and the next are on the clock of now()
  u64 expects_end_until_ = 0;
  u64 settled_ = 0;
  std::optional<u64> lost_at_rest_;
  bool has_ended_ = false;
  bool is_paused_ = options_.is_delayed;
  bool repeats_switch_ = false;  // for a task that was being born at the last one
};

// Halves the rings until the kernel lets us lock them all.
std::unique_ptr<LiveCapture> open_with_fitting_rings(const SourcePlan& plan, const Target& target,
                                                     Command* command, const Filter& filter,
                                                     CaptureOptions options) {
  const std::size_t cpus = online_cpus().size();
  const std::size_t first_size = perf_ring_size(options.ring_size, cpus, plan.events.size());
  std::size_t largest_ring = ~std::size_t{0};
  for (std::size_t size = first_size;; size /= 2) {
    try {
      auto capture =
          std::make_unique<LiveCapture>(plan, target, command, filter, options, largest_ring);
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
    if (plan.path == Path::mmap || plan.uses(Driver::spe)) options.ring_size = largest_ring;
  }
}

// An attempt that is given up has said some of what the next one will, which is then left out.
std::unique_ptr<LiveCapture> open_in_attempts(const SourcePlan& plan, const Target& target,
                                              Command* command, const Filter& filter,
                                              CaptureOptions options) {
  const auto said = std::make_shared<std::set<std::string>>();
  options.notify = [while_opening = std::weak_ptr(said),
                    notify = options.notify](const Message& message) {
    const auto earlier = while_opening.lock();
    if (!earlier || earlier->insert(message.text).second) notify(message);
  };
  try {
    return open_with_fitting_rings(plan, target, command, filter, options);
  } catch (const RestlessTarget&) {
    options.expects_restless_target = true;
    return open_with_fitting_rings(plan, target, command, filter, options);
  }
}

}  // namespace

std::unique_ptr<Capture> open_live_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           CaptureOptions options, const PageLookups& lookups,
                                           RunInfo& info) {
  if (options.allocations) {
    check_allocation_request(plan, target);
    if (target.kind() == Target::Kind::command) command->load();
    // The kernel's tables would merge the samples of blocks that follow each other at one address.
    options.grouping.reset();
  }
  if (settles_faults(plan, target, options)) options.grouping.reset();
  // These stages go by mappings or by the kernel's code themselves.
  if (plan.has(EventRole::timer) || options.allocations || lookups.has_any() ||
      plan.extra.needs_single_samples() || filter.needs_userspace())
    options.names_addresses = true;
  const Privileges privileges = current_privileges();
  const bool on_whole_cpus =
      target.kind() == Target::Kind::system || target.kind() == Target::Kind::cgroup;
  auto obstacle = plan.path == Path::bpf ? obstacle_to_bpf_path() : std::nullopt;
  if (!obstacle) obstacle = obstacle_to_perf(privileges, on_whole_cpus);
  if (obstacle) throw std::move(*obstacle);

  auto capture = open_in_attempts(plan, target, command, filter, options);
  if (plan.has(EventRole::timer) && plan.events[0].attr.exclude_kernel != 0)
    options.notify("this user may not sample the kernel, so the time spent there is left out");
  capture->add_stages(lookups, info);
  return capture;
}

}  // namespace addrtop
