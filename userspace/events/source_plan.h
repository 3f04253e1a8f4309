#pragma once

#include "events/event_spec.h"
#include "events/host.h"
#include "model/units.h"

namespace addrtop {

// The flags that choose what is sampled.
struct SourceRequest {
  std::string source = "auto";
  std::vector<std::string> events;
  std::vector<std::string> watches;
  std::optional<u64> period;
  std::optional<u64> frequency;
  std::optional<Latency> min_latency;
};

struct SourcePlan {
  std::string source;
  std::string reason;  // why `auto` chose it; empty if it was asked for
  std::vector<EventSpec> events;
  LatencyUnit latency_unit = LatencyUnit::none;
  u64 fault_period = 1;
};

// Makes no system call. Throws for a request that the source cannot meet.
SourcePlan plan_source(const SourceRequest& request, const HardwareSupport& hardware);

}  // namespace addrtop
