#include <algorithm>

#include "events/event_names.h"
#include "events/hardware.h"

namespace addrtop {
namespace {

// Intel's event code and unit mask.
constexpr u64 selector = 0xffff;
constexpr u64 all_retired_stores = 0x82d0;
constexpr std::string_view aux_event = "mem-loads-aux";

bool selects(const EventSpec& event, const Pmu& pmu, std::string_view name) {
  return pmu.events.contains(name) &&
         ((event.attr.config ^ encode_terms(pmu, name).config) & selector) == 0;
}

bool needs_aux_leader(const EventSpec& event, const Pmu& pmu) {
  return event.driver == Driver::pebs && pmu.events.contains(aux_event) &&
         selects(event, pmu, "mem-loads");
}

void limit_precision(EventSpec& event, u64 highest) {
  const u64 wanted = std::min<u64>(event.attr.precise_ip, highest);
  event.attr.precise_ip = std::max<u64>(wanted, event.least_precision) & 3;
}

void recognise_pebs(EventSpec& event, const Pmu& pmu) {
  limit_precision(event, pmu.capability("max_precise").value_or(3));
  const bool loads = selects(event, pmu, "mem-loads");
  if (event.attr.precise_ip == 0 || !(loads || selects(event, pmu, "mem-stores"))) return;
  event.driver = Driver::pebs;
  event.samples_stores = !loads;
  event.has_latency = loads || times_stores(pmu);
  event.least_precision = std::max<u8>(event.least_precision, 1);
  // Precision 3 takes a counter that these cores' load event may not use.
  if (needs_aux_leader(event, pmu)) limit_precision(event, 2);
}

// The event only counts, in the same modes as the loads that it serves.
void make_leader(EventSpec& aux, const EventSpec& loads) {
  aux.role = EventRole::leader;
  aux.least_precision = 0;
  aux.attr.precise_ip = 0;
  aux.attr.freq = 0;
  aux.attr.sample_period = 0;
  aux.attr.exclude_user = loads.attr.exclude_user;
  aux.attr.exclude_kernel = loads.attr.exclude_kernel;
  aux.attr.exclude_hv = loads.attr.exclude_hv;
  aux.cpus = loads.cpus;
}

void lead_with_aux(std::vector<EventSpec>& members, const Pmu& pmu, const EventSpec& loads) {
  const auto given = std::ranges::find_if(members, [&](const EventSpec& member) {
    return member.attr.type == loads.attr.type && selects(member, pmu, aux_event);
  });
  EventSpec aux = given == members.end() ? event_on(pmu, aux_event) : *given;
  make_leader(aux, loads);
  if (given != members.end()) members.erase(given);
  members.insert(members.begin(), std::move(aux));
}

}  // namespace

const Pmu* pmu_of(const EventSpec& event, const HardwareSupport& hardware) {
  const auto found = std::ranges::find(hardware.pmus, event.attr.type, &Pmu::type);
  return found == hardware.pmus.end() ? nullptr : &*found;
}

void recognise_driver(EventSpec& event, const HardwareSupport& hardware) {
  const Pmu* pmu = pmu_of(event, hardware);
  if (pmu == nullptr) return;
  event.cpus = pmu->cpus;
  if (pmu->is_core) return recognise_pebs(event, *pmu);
  if (pmu->name == "ibs_op") event.driver = Driver::ibs_op;
  if (pmu->name == "ibs_fetch") event.driver = Driver::ibs_fetch;
  if (pmu->name.starts_with("arm_spe")) event.driver = Driver::spe;
  if (event.driver == Driver::generic) return;
  event.has_latency = true;
  event.drops_non_memory = event.driver != Driver::ibs_fetch;
  // These are exact by nature.
  event.attr.precise_ip = 0;
  event.least_precision = 0;
}

void add_group(std::vector<EventSpec> members, const HardwareSupport& hardware,
               std::vector<EventSpec>& events) {
  const auto loads = std::ranges::find_if(members, [&](const EventSpec& member) {
    const Pmu* pmu = pmu_of(member, hardware);
    return pmu != nullptr && needs_aux_leader(member, *pmu);
  });
  if (loads != members.end()) lead_with_aux(members, *pmu_of(*loads, hardware), *loads);
  const std::size_t leader = events.size();
  for (EventSpec& member : members) {
    if (events.size() != leader) {
      member.leader = leader;
      // The kernel pins whole groups, and only through their leader.
      if (member.attr.pinned != 0) events[leader].attr.pinned = 1;
      member.attr.pinned = 0;
    }
    events.push_back(std::move(member));
  }
}

bool times_stores(const Pmu& pmu) {
  if (!pmu.events.contains("mem-stores")) return false;
  if ((encode_terms(pmu, "mem-stores").config & selector) == all_retired_stores) return false;
  // These two gave the code of the timed event to one without a latency.
  const auto core = pmu.caps.find("pmu_name");
  return core == pmu.caps.end() || (core->second != "sandybridge" && core->second != "ivybridge");
}

}  // namespace addrtop
