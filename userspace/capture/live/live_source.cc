#include "capture/live/live_source.h"

#include <fmt/format.h>

#include "capture/live/live_capture.h"
#include "filter/filter.h"
#include "system/privileges.h"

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

}  // namespace

SourceRequest with_own_privileges(SourceRequest request) {
  const Privileges privileges = current_privileges();
  request.can_use_bpf = !obstacle_to_bpf(privileges);
  // Who may not open any event should hear that, and not of a consequence.
  request.can_sample_kernel = may_sample_kernel(privileges) || obstacle_to_perf(privileges, false);
  return request;
}

LiveSource::LiveSource(const SourceRequest& source, const TargetRequest& target,
                       const FilterRequest& filter, const Fields& shown) {
  const HardwareSupport hardware = probe_hardware();
  SourceRequest request = with_own_privileges(source);
  request.min_latency = filter.min_latency;
  const SourceChoice choice = choose_for(request, hardware, filter, shown);
  // The filter needs the source's unit, and the events need to know what the filter could keep.
  info_.latency_unit = choice.latency_unit;
  info_.host = describe_host();
  if (request.extra.physical_address) info_.host.nodes = describe_nodes();
  const Filter& compiled = filter_.emplace(filter, info_);
  const auto is_asked = [&](Field field) {
    return contains(shown, field) || contains(compiled.fields(), field);
  };
  if (is_asked(Field::pagesize)) request.extra.page_size = true;
  if (request.extra.page_size) asked_lookups_.sizes = PageLookups::Effort::full;
  if (is_asked(Field::node)) asked_lookups_.nodes = PageLookups::Effort::full;
  plan_ = plan_source(request, choice, hardware, bounds_of(compiled));
  info_.source = plan_.source->name;
  info_.path = name_of(plan_.path);
  info_.hardware_filter = fmt::format("{}", fmt::join(plan_.hardware_filter, ", "));
  info_.target = target_.emplace(target).description();
  for (const EventSpec& event : plan_.events) info_.events.push_back(event.name);
  info_.extra = request.extra;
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
