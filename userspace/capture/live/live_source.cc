#include "capture/live/live_source.h"

#include <fmt/format.h>

#include "capture/bpf/kernel_support.h"
#include "capture/delivery/placement.h"
#include "capture/live/live_capture.h"
#include "events/kernel_fit.h"
#include "events/perf_event.h"
#include "filter/filter.h"
#include "flow/pt_packets.h"
#include "system/launcher.h"
#include "system/privileges.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

SourceChoice choose_for(SourceRequest& request, const HardwareSupport& hardware,
                        const FilterRequest& filter, const Fields& shown) {
  SourceChoice choice = choose_source(request, hardware);
  if (request.source != nullptr || choice.latency_unit != LatencyUnit::none ||
      choice.source->subjects != nullptr)
    return choice;
  const Fields tested = Filter(filter, {}).fields();
  if (!contains(tested, Field::latency) && !contains(tested, Field::fault) &&
      !contains(shown, Field::fault)) {
    return choice;
  }
  request.source = &faults_source;
  choice = choose_source(request, hardware);
  choice.reason = "on this host only page faults have a latency or a kind";
  return choice;
}

// A PMU can be in sysfs and still refuse its events: under a hypervisor that hides a register, or
// while another program has it. Only opening them tells.
std::optional<Error> refusal_of(const SourcePlan& plan, const Target& target) {
  const bool is_on_cpus = target.kind() == Target::Kind::system ||
                          target.kind() == Target::Kind::cgroup || prefers_cpus(plan, target, {});
  if (obstacle_to_perf(current_privileges(), is_on_cpus)) return {};
  // Another run may have SPE on just the target's tasks.
  const int task = target.ids().empty() ? this_thread : static_cast<int>(target.ids()[0]);
  std::vector<rings::UniqueFd> opened(plan.events.size());
  try {
    for (const std::size_t index : opening_order(plan.events)) {
      EventSpec event = plan.events[index];
      const std::vector<u32> cpus = cpus_of(event, online_cpus());
      if (cpus.empty()) continue;
      opened[index] =
          open_event(event, {.task = is_on_cpus ? -1 : task,
                             .cpu = static_cast<int>(cpus[0]),
                             .leader = event.leader ? opened[*event.leader].get() : -1});
    }
  } catch (const Error& error) {
    if (error.kind() == Error::Kind::failure && error.reason() != Reason::permission) return error;
  }
  return {};
}

}  // namespace

SourceRequest with_own_privileges(SourceRequest request) {
  const Privileges privileges = current_privileges();
  request.can_use_bpf = request.path != Path::mmap && !obstacle_to_bpf_path();
  if (request.can_use_bpf && request.extra.physical_address)
    request.bpf_sees_physical_addresses = programs_see_physical_addresses();
  request.can_decode_pt = request.extra.lead_up == 0 || !flow::obstacle_to_pt();
  // Who may not open any event should hear that, and not of a consequence.
  request.can_sample_kernel = may_sample_kernel(privileges) || obstacle_to_perf(privileges, false);
  return request;
}

LiveSource::LiveSource(const SourceRequest& source, const TargetRequest& target,
                       const FilterRequest& filter, const Fields& shown) {
  HardwareSupport hardware = probe_hardware();
  const SourceRequest request = with_own_privileges(source);
  make_plan(request, hardware, filter, shown);
  info_.target = target_.emplace(target).description();
  const bool has_chosen_hardware =
      request.source == nullptr && plan_.source->hardware != Driver::generic;
  if (auto refusal = has_chosen_hardware ? refusal_of(plan_, *target_) : std::nullopt) {
    const std::string_view refused = plan_.source->name;
    hardware.sampler = Driver::generic;
    try {
      make_plan(request, hardware, filter, shown);
    } catch (const Error&) {
      throw std::move(*refusal);  // the flags suit only the hardware
    }
    plan_.reason = fmt::format("{} does not open: {}", refused, refusal->what());
  }
  // A user without privileges expects the mmap path, and root does not.
  if (request.path == Path::automatic && !obstacle_to_bpf(current_privileges())) {
    if (const auto obstacle = kernel_obstacle_to_bpf())
      plan_.reason += (plan_.reason.empty() ? "" : "; ") + std::string(obstacle->what());
  }
}

void LiveSource::make_plan(SourceRequest request, const HardwareSupport& hardware,
                           const FilterRequest& filter, const Fields& shown) {
  request.min_latency = filter.min_latency;
  const SourceChoice choice = choose_for(request, hardware, filter, shown);
  // The filter needs the source's unit, and the events need to know what the filter could keep.
  info_.latency_unit = choice.latency_unit;
  info_.host = describe_host();
  info_.job = own_job_place();
  if (request.extra.physical_address) info_.host.nodes = describe_nodes();
  const Filter& compiled = filter_.emplace(filter, info_);
  const auto is_asked = [&](Field field) {
    return contains(shown, field) || contains(compiled.fields(), field);
  };
  if (is_asked(Field::pagesize)) request.extra.page_size = true;
  if (request.extra.page_size) asked_lookups_.sizes = PageLookups::Effort::full;
  if (is_asked(Field::node)) asked_lookups_.nodes = PageLookups::Effort::full;
  plan_ = plan_source(request, choice, hardware, bounds_of(compiled));
  for (EventSpec& event : plan_.events) fit_to_kernel(event.attr);
  info_.source = plan_.source->name;
  info_.path = name_of(plan_.path);
  info_.hardware_filter = fmt::format("{}", fmt::join(plan_.hardware_filter, ", "));
  info_.events.clear();
  for (const EventSpec& event : plan_.events) info_.events.push_back(event.name);
  info_.extra = plan_.extra;
  info_.counters = request.counters;
  info_.filters = compiled.descriptions();
  info_.is_user_mode_only = !request.can_sample_kernel;
}

bool LiveSource::can_count_in_kernel(const Fields& keys) const {
  return plan_.path == Path::bpf && !plan_.extra.needs_single_samples() &&
         !asked_lookups_.has_any() && kernel_can_count(keys, filter());
}

PageLookups LiveSource::page_lookups(const CaptureOptions& options) const {
  // Counts keep only what their keys ask for.
  if (!options.describes_memory || options.grouping) return asked_lookups_;
  constexpr auto least = PageLookups::Effort::rationed;
  PageLookups lookups = asked_lookups_;
  // The few samples of a budget can wait, and a further thread would wake at its cost.
  lookups.is_hurried = !asked_lookups_.has_any() && options.budget == nullptr;
  if (info_.host.node_cpus.size() > 1) lookups.nodes = std::max(lookups.nodes, least);
  // A fault brings the size of its page along, wherever the kernel can tell it.
  if (plan_.source->measure != Measure::faults) lookups.sizes = std::max(lookups.sizes, least);
  return lookups;
}

Supply LiveSource::supply() const {
  const bool is_left =
      plan_.path == Path::mmap ? !filter().keeps_everything() : filter().needs_userspace();
  return {.info = info_, .filter = is_left ? &filter() : nullptr, .is_live = true};
}

std::unique_ptr<Capture> LiveSource::open(Command* command, const CaptureOptions& options) {
  info_.aggregated = options.grouping;
  if (info_.aggregated) info_.extra = {};
  return open_live_capture(plan_, target(), command, filter(), options, page_lookups(options),
                           info_);
}

}  // namespace addrtop
