// The bpf path: a program on each event filters and aggregates in the kernel.
#include "capture/bpf/kernel_pipeline.h"
#include "capture/delivery/delivery.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

Program program_for(EventRole role) {
  switch (role) {
    case EventRole::timer: return Program::timer;
    case EventRole::fault_entry: return Program::fault_entry;
    case EventRole::minor_fault: return Program::minor_fault;
    case EventRole::major_fault: return Program::major_fault;
    default: return Program::event;
  }
}

u32 wants_of(const ExtraState& extra) {
  u32 wants = 0;
  if (extra.call_chains) wants |= AT_WANT_CHAIN;
  if (extra.user_stack) wants |= AT_WANT_USER_STACK;
  if (extra.rations_user_stack) wants |= AT_WANT_RATIONED_STACK;
  if (extra.registers) wants |= AT_WANT_REGISTERS;
  if (extra.physical_address) wants |= AT_WANT_PHYS_ADDR;
  if (extra.page_size) wants |= AT_WANT_PAGE_SIZE;
  if (extra.latencies) wants |= AT_WANT_LATENCIES;
  if (extra.transaction) wants |= AT_WANT_TRANSACTION;
  if (extra.branches != 0) wants |= AT_WANT_BRANCHES;
  if (extra.branches_are_calls()) wants |= AT_WANT_BRANCHES_AS_CHAIN;
  return wants;
}

// Each hook slows the birth or the end of every task on the host, so siblings share one set. Only
// a source's own hooks can tell what its filter has dropped, and only one source can take endings.
Members* members_to_share(const DeliveryContext& context) {
  Members* members = context.sibling != nullptr ? context.sibling->members() : nullptr;
  if (members == nullptr || !keeps_ledgers(context.plan, context.target, context.options))
    return members;
  return context.filter.keeps_everything() && members->reserve_endings() ? members : nullptr;
}

// Whether BPF is to keep a list of the target's processes or threads.
bool lists_members(const DeliveryContext& context) {
  if (context.target.ids().empty())
    return context.prefers_cpus && context.target.kind() == Target::Kind::command;
  return context.prefers_cpus || context.options.budget != nullptr ||
         context.options.expects_restless_target;
}

// Nothing if a CPU's samples may come at any rate, or be large.
std::optional<u64> most_bytes_a_second(const SourcePlan& plan) {
  // A timer sample without a recipe takes its registers and its code along.
  const u64 largest_sample = plan.has(EventRole::timer) ? 512 : 128;
  constexpr u64 most_software_events = 4'000'000;
  if (wants_of(plan.extra) != 0) return {};
  u64 samples = 0;
  for (const EventSpec& event : plan.events) {
    const perf_event_attr& attr = event.attr;
    if (attr.sample_period == 0 || takes_counter(attr)) return {};
    if (!is_clock(attr) && attr.freq != 0) return {};
    samples += is_clock(attr) ? ns_per_second / std::max<u64>(tick_of(attr), 1)
                              : most_software_events / attr.sample_period;
  }
  return samples * largest_sample;
}

KernelPipeline::Layout layout_for(const DeliveryContext& context, bool shares_members) {
  const Target& target = context.target;
  KernelPipeline::Layout layout{.programs = {},
                                .lanes = target.cpus().empty() ? online_cpus() : target.cpus(),
                                .lane_limit = cpu_number_limit(),
                                .most_bytes_a_second = most_bytes_a_second(context.plan),
                                .outruns_reader = true};
  at_settings& settings = layout.settings;
  settings.want = wants_of(context.plan.extra);
  settings.pid_namespace = own_pid_namespace();

  for (const EventSpec& event : context.plan.events) {
    layout.programs.push_back(program_for(event.role));
    constexpr u64 longest_short_period = 100;
    if (event.attr.freq == 0 && event.attr.sample_period <= longest_short_period)
      layout.has_many_hits = true;
    if (event.driver != Driver::generic) settings.want |= AT_WANT_MEMORY_FIELDS;
    if (event.role == EventRole::timer) settings.recovers_addresses = 1;
  }
  settings.keeps_ledgers = keeps_ledgers(context.plan, target, context.options);
  const bool has_members = lists_members(context);
  settings.joins_at_exit = !has_members && settings.keeps_ledgers != 0;
  if (shares_members) {
    layout.members_from = &context.sibling->kernel()->object();
  } else if (has_members) {
    layout.programs.insert(layout.programs.end(), {Program::follow_fork, Program::follow_end});
    // Under a budget, a sibling that comes later may want the counts at exits.
    if (settings.pid_namespace != 0 || is_limited(context.options.budget))
      layout.programs.push_back(Program::follow_exit);
  } else if (settings.joins_at_exit != 0) {
    layout.programs.insert(layout.programs.end(), {Program::follow_exit, Program::follow_end});
  }
  if (is_limited(context.options.budget) && context.plan.has(EventRole::fault_entry))
    layout.programs.push_back(Program::watch_switch);
  settings.targets_threads = target.kind() == Target::Kind::threads;
  settings.fault_period = context.plan.fault_period;
  settings.scope_uid = target.uid();
  settings.command_pid = context.command_pid;
  settings.event_count = static_cast<u32>(context.plan.events.size());
  const EventSpec& first = context.plan.events[0];
  settings.knows_traits = settings.event_count == 1 && first.attr.type == PERF_TYPE_SOFTWARE;
  settings.known_traits = traits_of(first);
  settings.is_sliced = context.options.budget != nullptr;
  return layout;
}

class BpfDelivery final : public Delivery {
 public:
  explicit BpfDelivery(const DeliveryContext& context)
      : context_(context),
        members_(members_to_share(context)),
        pipeline_(context.options, context.filter, layout_for(context, members_ != nullptr)),
        object_(pipeline_.object()) {
    // Threads would be charged to the budget, and would keep the privileges that the agent drops.
    if (context.options.budget != nullptr) object_.rings().end_own_threads();
  }

  void prepare(EventSpec& event, u16 index) override {
    event.attr.sig_data = index;
    object_.control().traits[index] = traits_of(event);
  }

  // Throttling is told only in a ring, and from Linux 6.16 on only in that of a group's leader.
  [[nodiscard]] bool needs_ring(const EventSpec& event) const override {
    return can_be_throttled(event.attr);
  }

  void connect(const OpenEvent& event) override {
    if (event.spec->role != EventRole::leader) attach_program(event);
    if (needs_ring(*event.spec))
      context_.sideband.connect(event.fd.get(), static_cast<u32>(event.site.cpu));
  }

  void forget_events() override { runs_before_ = pipeline_.program_runs(); }

  void retire(const OpenEvent& event) override {
    retired_occurrences_ += occurrences_of(event).value_or(0);
  }

  void add_cpu(u32 cpu) override { pipeline_.add_lane(cpu); }

  bool rehearse(const OpenEvents& probes, const std::function<void()>& work) override {
    for (const OpenEvent& probe : probes) attach_program(probe);
    announce({.enabled_at = 0, .start = 0, .end = AT_NEVER, .weight = 1, .hit_cost = 0});
    std::atomic_ref(object_.control().armed).store(1);
    work();
    disarm();
    pipeline_.forget_samples();
    return true;
  }

  [[nodiscard]] std::optional<Hits> hits() const override {
    return Hits{.count = pipeline_.program_runs(),
                .open_faults = pipeline_.open_faults(),
                .in_target = pipeline_.sum(&at_counters::hits_in_target)};
  }

  void set_paused(bool is_paused) override { pauses_ += is_paused ? 1 : 0; }

  // No program finds itself in a slice that is half written.
  void announce(const at_slice& slice) override {
    at_slice& shared = object_.control().slice;
    if (shared.start != slice.start) std::atomic_ref(shared.end).store(0);
    std::atomic_ref(shared.enabled_at).store(slice.enabled_at);
    std::atomic_ref(shared.start).store(slice.start);
    std::atomic_ref(shared.weight).store(slice.weight);
    std::atomic_ref(shared.hit_cost).store(slice.hit_cost);
    std::atomic_ref(shared.end).store(slice.end);
  }

  bool keep_only_user() override {
    object_.control().scope = AT_SCOPE_USER;
    return true;
  }

  bool keep_only_cgroup(int folder) override {
    object_.set_cgroup(folder);
    object_.control().scope = AT_SCOPE_CGROUP;
    return true;
  }

  bool keep_only(MemberKind kind, const std::function<std::vector<u32>()>& list) override {
    if (members_ == nullptr && !lists_members(context_)) throw RestlessTarget();
    object_.control().scope = kind == MemberKind::threads ? AT_SCOPE_THREADS : AT_SCOPE_PROCESSES;
    follow_members(list);
    return true;
  }

  [[nodiscard]] Members* members() override {
    const u32 scope = object_.control().scope;
    return scope == AT_SCOPE_PROCESSES || scope == AT_SCOPE_THREADS ? members_ : nullptr;
  }

  // The programs run even where their news is of no use, since they also clear their sums.
  Members* follow_endings() override {
    const Target& target = context_.target;
    follow_members([&target] {
      return target.kind() == Target::Kind::processes ? target.processes() : target.ids();
    });
    members_->reserve_endings();
    const bool knows_target = object_.control().scope != AT_SCOPE_ANY || !target.ids().empty() ||
                              target.kind() == Target::Kind::system;
    return knows_target ? members_ : nullptr;
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    pipeline_.watch_rings(loop, tag);
    std::atomic_ref(object_.control().armed).store(1);
  }

  void drain(Sink& sink) override {
    pipeline_.drain(sink);
    context_.sideband.read_rings();
  }

  u64 settle(Sink& sink, u64 taken_until) override { return pipeline_.settle(sink, taken_until); }

  void disarm() override { std::atomic_ref(object_.control().armed).store(0); }

  void drain_everything(Sink& sink) override {
    pipeline_.drain_everything(sink);
    skipped_ = count_skipped();
  }

  [[nodiscard]] Outcome outcome() const override {
    Outcome outcome{.totals = pipeline_.totals()};
    outcome.totals.skipped = skipped_;
    return outcome;
  }

  [[nodiscard]] KernelPipeline* kernel() override { return &pipeline_; }

 private:
  void follow_members(const std::function<std::vector<u32>()>& list) {
    if (members_ != nullptr) return;
    members_ = &own_members_.emplace(object_.follow_members(),
                                     context_.target.kind() == Target::Kind::threads,
                                     [this] { object_.count_at_exits(); });
    // BPF adds the children of whoever is a member, so this ends when only they remain.
    for (bool added = true; added;) {
      added = false;
      for (const u32 id : list()) {
        if (!object_.add_member(id)) continue;
        members_->add(id);
        added = true;
      }
    }
  }

  // Not through libbpf, which would enable the event at once and take over its descriptor.
  void attach_program(const OpenEvent& event) const {
    control_event(event.fd.get(), PERF_EVENT_IOC_SET_BPF,
                  object_.program_fd(program_for(event.spec->role)));
  }

  // How often the event should have run a program. That is known only where every occurrence is a
  // sample.
  static std::optional<u64> occurrences_of(const OpenEvent& event) {
    if (event.spec->role == EventRole::fault_entry || event.spec->role == EventRole::sideband)
      return 0;
    if (!samples_every_occurrence(event.spec->attr)) return {};
    return read_event(event).count;
  }

  [[nodiscard]] std::optional<u64> count_skipped() const {
    u64 occurrences = retired_occurrences_;
    for (const OpenEvent& event : context_.open_events) {
      const auto count = occurrences_of(event);
      if (!count) return {};
      occurrences += *count;
    }
    const u64 missing =
        occurrences - std::min(occurrences, pipeline_.program_runs() - runs_before_);
    // Stopping an event can fall between its count and its program, once on each CPU.
    const u64 cut_short = pauses_ * object_.lanes().size();
    if (pauses_ != 0 && missing <= cut_short) return {};
    return missing - cut_short;
  }

  DeliveryContext context_;
  std::optional<Members> own_members_;
  Members* members_;  // those, or the sibling's; null until they are followed
  KernelPipeline pipeline_;
  BpfObject& object_;
  u64 runs_before_ = 0;
  u64 pauses_ = 0;
  u64 retired_occurrences_ = 0;
  std::optional<u64> skipped_;
};

}  // namespace

std::unique_ptr<Delivery> make_bpf_delivery(const DeliveryContext& context) {
  return std::make_unique<BpfDelivery>(context);
}

}  // namespace addrtop
