#pragma once

#include <linux/perf_event.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// One folder of /sys/bus/event_source/devices.
struct Pmu {
  using Files = std::map<std::string, std::string, std::less<>>;

  std::string name;
  u32 type = 0;
  std::vector<u32> cpus{};  // empty for all
  bool is_core = false;     // it counts the generic hardware events
  Files formats{};          // as in "ldlat" -> "config1:0-15"
  Files events{};           // as in "mem-loads" -> "event=0xcd,umask=0x1,ldlat=3"
  Files caps{};

  [[nodiscard]] std::optional<u64> capability(std::string_view key) const;
};

// Reads the folder `devices`/`name`; nothing if that is no PMU.
std::optional<Pmu> read_pmu(const std::string& devices, const std::string& name);

// The next three throw a usage error for a field that `pmu` lacks, or a value that is too wide.
u64 largest_value(const Pmu& pmu, std::string_view field);
void set_field(const Pmu& pmu, std::string_view field, u64 value, perf_event_attr& attr);
// `terms` is what stands between the slashes of pmu/.../: fields, and names of the PMU's events.
perf_event_attr encode_terms(const Pmu& pmu, std::string_view terms);

}  // namespace addrtop
