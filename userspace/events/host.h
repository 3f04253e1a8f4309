#pragma once

#include <string>
#include <string_view>

#include "model/error.h"
#include "model/run.h"

namespace addrtop {

HostFacts describe_host();

// What this machine offers for sampling memory accesses in hardware.
struct HardwareSupport {
  std::string source;  // pebs, ibs or spe; empty for none
  bool in_virtual_machine = false;
};

HardwareSupport probe_hardware();

// Why `source` (pebs, ibs or spe) cannot be used here.
Error hardware_unavailable(std::string_view source, const HardwareSupport& support);

}  // namespace addrtop
