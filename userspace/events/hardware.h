#pragma once

#include <algorithm>

#include "events/event_spec.h"
#include "events/pmu.h"
#include "model/error.h"

namespace addrtop {

enum class Vendor { other, intel, amd, arm };

// What this machine offers for sampling in hardware.
struct HardwareSupport {
  Driver sampler = Driver::generic;  // pebs, ibs_op or spe; generic for none
  Vendor vendor = Vendor::other;
  bool in_virtual_machine = false;
  bool cpu_announces_sampling = false;  // its flags name PEBS or IBS, whether or not a PMU does
  bool isolates_page_tables = false;    // known only on Arm, and only where SPE is missing
  std::string cpu_identity;             // on x86, as in "GenuineIntel,6,85,4"
  std::vector<u64> midrs;               // by CPU number; empty except on Arm
  std::vector<Pmu> pmus;                // the PMUs of the cores, IBS and SPE
  // A server has hundreds more, which are read from `devices` only when they are asked for.
  std::vector<std::string> other_pmus;
  std::string devices;
};

// `root` holds sys/ and proc/.
HardwareSupport probe_hardware(const std::string& root = "/");

inline bool has_other_pmu(const HardwareSupport& hardware, std::string_view name) {
  return std::ranges::count(hardware.other_pmus, name) != 0;
}

std::optional<Pmu> find_pmu(const HardwareSupport& hardware, std::string_view name);
std::vector<Pmu> all_pmus(const HardwareSupport& hardware);
// The PMUs through which `sampler` (pebs, ibs_op or spe) works; none if the host lacks it.
std::vector<const Pmu*> pmus_with(Driver sampler, const HardwareSupport& hardware);

// Why the host lacks `sampler`.
Error hardware_unavailable(Driver sampler, const HardwareSupport& hardware);

// What the drivers of memory events demand, however the event was named.

// The PMU of an event; null if it is none of `hardware.pmus`.
const Pmu* pmu_of(const EventSpec& event, const HardwareSupport& hardware);

// Sets the driver and what follows from it, and lowers the precision to what the PMU allows.
void recognise_driver(EventSpec& event, const HardwareSupport& hardware);

// Appends `members` as one group, behind the leader that some cores need for their loads.
void add_group(std::vector<EventSpec> members, const HardwareSupport& hardware,
               std::vector<EventSpec>& events);

// True from Sapphire Rapids and Alder Lake on. These cores also time the whole instruction.
bool times_stores(const Pmu& pmu);

}  // namespace addrtop
