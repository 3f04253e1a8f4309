#pragma once

#include "events/hardware.h"

// The PMUs beside the cores: memory controllers, interconnects, RAPL.
namespace addrtop::counting {

// The events for `text` where its PMU stands for several boxes, as uncore_imc or imc does for
// uncore_imc_0 and uncore_imc_1; otherwise `text` alone.
std::vector<std::string> on_every_box(const std::string& text, const HardwareSupport& hardware);

// The PMU with this number, unless it belongs to the cores.
std::optional<Pmu> other_pmu_of_type(u32 type, const HardwareSupport& hardware);

struct Unit {
  std::string name;
  double scale = 1;
};

// The unit of the event of `pmu` that `text` names, if it names one.
Unit unit_of(std::string_view text, const Pmu& pmu, const HardwareSupport& hardware);

}  // namespace addrtop::counting
