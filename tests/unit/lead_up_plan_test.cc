// Where --lead-up takes its branches from, on machines that we do not have.
#include "flow/lead_up.h"
#include "sources/source.h"
#include "support/machines.h"
#include "support/process.h"

using namespace addrtop;
using namespace test;

namespace {

const Machine with_pt{"intel_pt/type 31", "intel_pt/format/noretcomp config:11"};

SourceRequest with_lead_up(u64 count, SourceRequest request = {}) {
  request.extra.lead_up = count;
  return request;
}

}  // namespace

TEST_CASE("with Intel PT, each kind of core has one group, which the trace leads", "[trace]") {
  const SourcePlan planned = plan(alder_lake() + with_pt, with_lead_up(64));
  CHECK(planned.path == Path::mmap);
  CHECK(std::ranges::count(planned.events, Driver::pt, &EventSpec::driver) == 2);
  std::vector<bool> is_open(planned.events.size());
  for (const std::size_t index : opening_order(planned.events)) {
    const EventSpec& event = planned.events[index];
    is_open[index] = true;
    if (event.driver == Driver::pt) continue;
    // The kernel's perf_get_aux_event() asks for just this.
    const std::size_t leader = event.leader.value_or(index);
    CHECK(is_open[leader]);
    CHECK(planned.events[leader].attr.type == 31);
    CHECK(planned.events[leader].cpus == event.cpus);
    CHECK((event.attr.aux_sample_size != 0) == (event.driver == Driver::pebs));
    CHECK((event.attr.sample_type & PERF_SAMPLE_BRANCH_STACK) == 0);
  }
}

TEST_CASE("without a trace, --lead-up takes the CPU's stack, or says why it cannot", "[trace]") {
  const Machine stacked = skylake() + Machine{"cpu/caps/branches 32"};
  SourceRequest in_kernel = with_lead_up(32);
  in_kernel.path = Path::bpf;
  for (const SourcePlan& planned :
       {plan(stacked, with_lead_up(32)), plan(stacked + with_pt, in_kernel)}) {
    CHECK(planned.path == Path::bpf);
    CHECK(planned.events.at(0).attr.branch_sample_type == PERF_SAMPLE_BRANCH_ANY);
  }
  CHECK_REFUSED(plan(stacked, with_lead_up(33)),
                "holds 32 branches, and this host has no Intel PT");
  CHECK_REFUSED(plan(stacked, with_lead_up(8, with_events("page-faults"))),
                "page-faults has no stack");
  CHECK_REFUSED(plan(zen(4), with_lead_up(8)), "no stack");
  CHECK_REFUSED(plan(neoverse() + Machine{"cs_etm/type 31"}, with_lead_up(8)),
                "cannot attach a CoreSight trace");
  CHECK_REFUSED(plan(stacked + with_pt, with_events("intel_pt//u")), "takes no samples");
}

TEST_CASE("branches that a CPU took after the sampled instruction are no part of its lead-up",
          "[trace]") {
  // The newest first: a call of 0x900 at 0x520, after a jump to 0x500 and a loop there.
  const std::vector<u64> stack{0x520, 0x900, 0, 0x510, 0x500, 0, 0x100, 0x500, 0};
  const auto first_origin = [&stack](u64 ip) {
    const auto led = flow::lead_up_in_stack(stack, ip, true);
    return led.empty() ? 0 : led[0];
  };
  CHECK(first_origin(0x904) == 0x520);
  CHECK(first_origin(0x508) == 0x510);
  CHECK(first_origin(0x300) == 0);
  CHECK(first_origin(0x90'0000) == 0);
  // Without skid, the newest branch counts although an earlier run passed the ip too.
  const std::vector<u64> twice{0x620, 0x4f0, 0, 0x520, 0x600, 0, 0x100, 0x500, 0};
  CHECK(flow::lead_up_in_stack(twice, 0x508, false).size() == twice.size());
}
