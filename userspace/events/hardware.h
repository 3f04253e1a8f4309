#pragma once

#include "events/pmu.h"
#include "model/error.h"

namespace addrtop {

enum class Vendor { other, intel, amd, arm };

// What this machine offers for sampling in hardware.
struct HardwareSupport {
  std::string source;  // pebs, ibs or spe; empty for none
  Vendor vendor = Vendor::other;
  bool in_virtual_machine = false;
  bool cpu_announces_sampling = false;  // its flags name PEBS or IBS, whether or not a PMU does
  bool isolates_page_tables = false;    // known only on Arm, and only where SPE is missing
  std::vector<u64> midrs;               // by CPU number; empty except on Arm
  std::vector<Pmu> pmus;                // those of the cores, IBS and SPE
  // A server has hundreds more, which are read from `devices` only when they are asked for.
  std::vector<std::string> other_pmus;
  std::string devices;

  // 0 if unknown.
  [[nodiscard]] u64 midr_of(u32 cpu) const { return cpu < midrs.size() ? midrs[cpu] : 0; }
};

// `root` holds sys/ and proc/.
HardwareSupport probe_hardware(const std::string& root = "/");

std::optional<Pmu> find_pmu(const HardwareSupport& hardware, std::string_view name);
std::vector<Pmu> all_pmus(const HardwareSupport& hardware);
// Those through which `source` (pebs, ibs or spe) samples; none if the host lacks it.
std::vector<const Pmu*> pmus_of_source(const HardwareSupport& hardware, std::string_view source);

// Why the host lacks `source` (pebs, ibs or spe).
Error hardware_unavailable(std::string_view source, const HardwareSupport& hardware);

}  // namespace addrtop
