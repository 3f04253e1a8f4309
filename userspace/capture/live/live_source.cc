#include "capture/live/live_source.h"

#include "capture/live/full_capture.h"
#include "filter/bounds.h"

namespace addrtop {
namespace {

SourceChoice choose_for(SourceRequest& request, const HardwareSupport& hardware,
                        const FilterRequest& filter, const Fields& shown) {
  SourceChoice choice = choose_source(request, hardware);
  if (request.source != "auto" || choice.source != "timer") return choice;
  const Fields tested = Filter(filter, {}).fields();
  if (!contains(tested, Field::latency) && !contains(tested, Field::fault) &&
      !contains(shown, Field::fault)) {
    return choice;
  }
  request.source = "faults";
  choice = choose_source(request, hardware);
  choice.reason = "on this host only page faults have a latency or a kind";
  return choice;
}

}  // namespace

LiveSource::LiveSource(const SourceRequest& source, const TargetRequest& target,
                       const FilterRequest& filter, const Fields& shown) {
  const HardwareSupport hardware = probe_hardware();
  SourceRequest request = with_own_privileges(source);
  const SourceChoice choice = choose_for(request, hardware, filter, shown);
  // The filter needs the source's unit, and the events need to know what the filter could keep.
  RunInfo measured;
  measured.latency_unit = choice.latency_unit;
  measured.host = describe_host();
  const Filter& compiled = filter_.emplace(filter, measured);
  if (choice.source != "spe" &&
      (contains(shown, Field::pagesize) || contains(compiled.fields(), Field::pagesize))) {
    request.extra.page_size = true;
  }
  plan_ = plan_source(request, choice, hardware, bounds_of(compiled));
  info_ = describe_live_run(plan_, target_.emplace(target));
  info_.host = measured.host;
  info_.extra = request.extra;
  info_.counters = request.counters;
  info_.filters = compiled.descriptions();
  info_.is_user_mode_only = !request.can_sample_kernel;
  if (request.extra.physical_address) info_.host.nodes = describe_nodes();
}

std::unique_ptr<Capture> LiveSource::open(Command* command, CaptureOptions options) {
  options.extra = info_.extra;
  info_.aggregated = options.grouping;
  if (info_.aggregated) info_.extra = {};
  auto capture = open_full_capture(plan_, target(), command, filter(), options);
  capture->describe(info_);
  return capture;
}

}  // namespace addrtop
