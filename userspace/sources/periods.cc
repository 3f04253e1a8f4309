#include "sources/periods.h"

#include <fmt/format.h>

#include <algorithm>

#include "events/drivers.h"

namespace addrtop {
namespace {

// The defaults are primes, or a prime number of steps, so that they do not lock step with loops.
constexpr u64 default_frequency = 997;
// The kernel's timer is never faster, whatever period the samples claim.
constexpr u64 shortest_clock_period = 10'000;
constexpr u64 ibs_step = 16;
constexpr u64 shortest_ibs_period = 9 * ibs_step;
constexpr u64 spe_step = 256;

// The period counts only the loads above ldlat, and slower ones are rarer.
u64 default_pebs_period(u64 ldlat) {
  if (ldlat == 0) return 1'000'003;  // stores, all of which count
  if (ldlat < 30) return 20'011;
  if (ldlat < 63) return 10'007;
  if (ldlat < 127) return 2'003;
  if (ldlat < 255) return 1'009;
  return ldlat < 511 ? 503 : 101;
}

// IBS and SPE count before they filter, so a filter leaves room to sample more often.
u64 default_period(const EventSpec& event, const Pmu& pmu) {
  const perf_event_attr& attr = event.attr;
  if (event.driver == Driver::pebs) return default_pebs_period(attr.config1);
  if (event.driver == Driver::spe) {
    const bool filters = attr.config1 != 0 || attr.config2 != 0;
    return std::max(spe_step * (filters ? 61 : 257), pmu.capability("min_interval").value_or(0));
  }
  const bool filters = pmu.formats.contains("l3missonly") &&
                       (attr.config & encode_terms(pmu, "l3missonly").config) != 0;
  return ibs_step * (filters ? 4'093 : 65'521);
}

void check_steps(const EventSpec& event, u64 step, u64 shortest) {
  const u64 period = event.attr.sample_period;
  if (period >= shortest && period % step == 0) return;
  throw usage_error(fmt::format("the period of {} must be a multiple of {}, and at least {}",
                                event.name, step, shortest),
                    fmt::format("give -c {}", std::max(period / step * step, shortest)));
}

void check_period(const EventSpec& event, const Pmu* pmu) {
  const perf_event_attr& attr = event.attr;
  if (event.driver == Driver::spe && attr.freq != 0) {
    throw usage_error("SPE has no rate to set with -F",
                      "use -c N to sample one operation in N, as in -c 65536");
  }
  if (attr.freq != 0) return;
  if (event.driver == Driver::spe) {
    check_steps(event, spe_step, pmu->capability("min_interval").value_or(spe_step));
  } else if (event.driver == Driver::ibs_op || event.driver == Driver::ibs_fetch) {
    check_steps(event, ibs_step, shortest_ibs_period);
  } else if (is_clock(attr) && attr.sample_period < shortest_clock_period) {
    throw usage_error(fmt::format("the period of {} is in ns, and {} is too short", event.name,
                                  attr.sample_period),
                      fmt::format("give -c {} or more, or a rate with -F", shortest_clock_period));
  }
}

}  // namespace

void set_period(const SourceRequest& request, const HardwareSupport& hardware, EventSpec& event) {
  if (event.role == EventRole::leader) return;
  perf_event_attr& attr = event.attr;
  const Pmu* pmu = pmu_of(event, hardware);
  if (attr.sample_period == 0) {
    const bool is_generic = event.driver == Driver::generic;
    if (request.frequency || (!request.period && is_generic && can_be_throttled(attr))) {
      attr.freq = 1;
      attr.sample_freq = request.frequency.value_or(default_frequency);
    } else {
      attr.sample_period = request.period.value_or(is_generic ? 1 : default_period(event, *pmu));
    }
  }
  check_period(event, pmu);
}

}  // namespace addrtop
