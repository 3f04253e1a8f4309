// Events are planned for made-up machines, and never opened.
#include "counting/resolver.h"
#include "events/event_syntax.h"
#include "fuzz/target.h"
#include "support/machines.h"

namespace fuzz {
namespace {

using namespace addrtop;

const std::vector<HardwareSupport>& made_up_machines() {
  static const std::vector machines{test::probe(test::virtual_machine()),
                                    test::probe(test::westmere()),
                                    test::probe(test::ivy_bridge()),
                                    test::probe(test::sapphire_rapids()),
                                    test::probe(test::alder_lake()),
                                    test::probe(test::zen(3)),
                                    test::probe(test::zen(5)),
                                    test::probe(test::neoverse())};
  return machines;
}

void check_events(const std::vector<EventSpec>& events) {
  require(!events.empty(), "an accepted list has an event");
  for (std::size_t index = 0; index < events.size(); ++index) {
    const EventSpec& event = events[index];
    require(!event.leader || (*event.leader < index && !events[*event.leader].leader),
            "a leader comes earlier, and has none itself");
    require(event.least_precision <= event.attr.precise_ip, "precision is only ever lowered");
  }
}

// The first byte chooses the machine and other flags.
void run_events(std::string_view input) {
  const auto kind = take<u8>(input);
  const HardwareSupport& hardware = made_up_machines()[kind % made_up_machines().size()];
  is_accepted([&] { parse_branch_filter(input); });
  is_accepted([&] { watch_event(input); });
  is_accepted([&] {
    for (const auto& group : counting::split_into_groups(input))
      require(!group.empty(), "a group has a member");
  });

  SourceRequest request;
  request.events.emplace_back(input);
  FilterBounds bounds;
  if ((kind & 8) != 0) {
    request.min_latency = Latency{300};
    bounds.least_latency = 300;
  }
  if ((kind & 16) != 0) request.period = 1009;
  request.can_use_bpf = request.can_sample_kernel = (kind & 32) == 0;
  is_accepted([&] {
    check_events(parse_events(request.events, hardware));
    check_events(plan_source(request, choose_source(request, hardware), hardware, bounds).events);
  });
}

Seeds event_seeds() {
  Seeds seeds;
  for (const char* list :
       {"page-faults,cpu-clock:u", "{cycles,instructions}:kP L1-dcache-load-misses", "r01cd:pp",
        "cpu/mem-loads,ldlat=100,name=x/pp,mem-stores:p", "cpu/event=0x3c,umask=1,period=5/GHD",
        "ibs_op/cnt_ctl=1,l3missonly=1/,ibs_fetch/freq=99/", "arm_spe/load_filter=1,jitter/u",
        "mem:0x601040/8:w,mem:counter+4:rw:u", "cs/period=10,config1=2/", "any_call,u",
        "{cpu_core/mem-loads-aux/,cpu_atom/config=1/}", "MEM_TRANS_RETIRED:LOAD_LATENCY"}) {
    for (std::size_t machine = 0; machine < made_up_machines().size(); ++machine)
      seeds.push_back(static_cast<char>(machine) + std::string(list));
  }
  return seeds;
}

}  // namespace

Target events_target() { return {run_events, event_seeds, 512, 2500}; }

}  // namespace fuzz
