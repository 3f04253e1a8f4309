#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <vector>

// The names in the CPU makers' manuals, through libpfm4, which starts on the first call.
namespace addrtop {

// Encodes a name such as MEM_LOAD_RETIRED.L3_MISS or skx::MEM_TRANS_RETIRED:LOAD_LATENCY:ldlat=64.
// Nothing if there is no such event; throws a usage error if there is, and the rest of `name` is
// wrong.
std::optional<perf_event_attr> encode_vendor_event(const std::string& name);

struct VendorEvent {
  std::string name;
  std::string description;
};

// The events of this CPU's cores, one for each unit mask.
std::vector<VendorEvent> vendor_events();

}  // namespace addrtop
