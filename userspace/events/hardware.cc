#include "events/hardware.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "model/text.h"
#include "model/units.h"
#include "system/host.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

struct Sampler {
  Driver driver;
  std::string_view name;
  Vendor maker;
  std::string_view maker_name;
};

// A host that has several prefers the last.
constexpr std::array samplers{Sampler{Driver::spe, "spe", Vendor::arm, "Arm"},
                              Sampler{Driver::ibs_op, "ibs", Vendor::amd, "AMD"},
                              Sampler{Driver::pebs, "pebs", Vendor::intel, "Intel"}};

const Sampler& sampler_with(Driver driver) {
  return *std::ranges::find(samplers, driver, &Sampler::driver);
}

bool serves(const Pmu& pmu, Driver sampler) {
  if (sampler == Driver::ibs_op) return pmu.name == "ibs_op";
  if (sampler == Driver::spe) return pmu.name.starts_with("arm_spe");
  // A guest can be shown the event without the means to sample it.
  return sampler == Driver::pebs && pmu.is_core && pmu.events.contains("mem-loads") &&
         pmu.capability("max_precise") != 0U;
}

bool can_sample_memory(const std::string& devices, const std::string& name) {
  if (name == "cpu" || name.starts_with("ibs_") || name.starts_with("arm_spe")) return true;
  return !name.starts_with("uncore_") &&
         ::access(fmt::format("{}/{}/cpus", devices, name).c_str(), F_OK) == 0;
}

void read_cpu_facts(const std::string& root, HardwareSupport& hardware) {
  const std::string cpuinfo = cpu_description(root);
  const std::string vendor = value_of_key(cpuinfo, "vendor_id");
  if (vendor == "GenuineIntel") hardware.vendor = Vendor::intel;
  if (vendor == "AuthenticAMD" || vendor == "HygonGenuine") hardware.vendor = Vendor::amd;
  if (!value_of_key(cpuinfo, "CPU implementer").empty()) hardware.vendor = Vendor::arm;
  if (!vendor.empty()) {
    hardware.cpu_identity =
        fmt::format("{},{},{},{}", vendor, value_of_key(cpuinfo, "cpu family"),
                    value_of_key(cpuinfo, "model"), value_of_key(cpuinfo, "stepping"));
  }
  const std::string flags = value_of_key(cpuinfo, "flags");
  for (const std::string_view flag : split_list(flags)) {
    if (flag == "hypervisor") hardware.in_virtual_machine = true;
    if (flag == "pebs" || flag == "ibs") hardware.cpu_announces_sampling = true;
  }
}

std::vector<u64> read_midrs(const std::string& root) {
  const std::string folder = root + "/sys/devices/system/cpu/";
  std::vector<u64> midrs;
  for (const std::string& name : list_folder(folder)) {
    const auto cpu = name.starts_with("cpu") ? parse_cpu_list(name.substr(3)) : std::nullopt;
    if (!cpu) continue;
    const auto midr = parse_integer(read_setting(folder + name + "/regs/identification/midr_el1"));
    if (!midr) continue;
    midrs.resize(std::max<std::size_t>(midrs.size(), cpu->front() + 1));
    midrs[cpu->front()] = *midr;
  }
  return midrs;
}

bool isolates_page_tables(const std::string& root) {
  return read_setting(root + "/sys/devices/system/cpu/vulnerabilities/meltdown").ends_with("PTI") ||
         read_setting(root + "/proc/cmdline").find("kpti=1") != std::string::npos;
}

struct Obstacle {
  std::string cause;
  std::string_view remedy{};
};

Obstacle obstacle_to(const Sampler& sampler, const HardwareSupport& hardware) {
  const Vendor maker = sampler.maker;
  if (hardware.vendor != maker) {
    return {fmt::format("only {} CPUs have it", sampler.maker_name)};
  }
  if (hardware.in_virtual_machine) {
    return {"it is a virtual machine, whose hypervisor does not pass it through",
            "run on bare metal"};
  }
  if (maker == Vendor::arm && hardware.isolates_page_tables) {
    return {"its driver does not load under kernel page-table isolation",
            "boot with kpti=off if this CPU is safe without it"};
  }
  if (maker == Vendor::arm) {
    // KASLR turns isolation on for cores such as Neoverse N1, and sysfs does not show that.
    return {
        "the module is not loaded, the kernel isolates page tables, or the CPU, its firmware or a "
        "hypervisor does not offer it",
        "run 'modprobe arm_spe_pmu'; if dmesg then says that the profiling buffer is inaccessible, "
        "boot with kpti=off, and otherwise enable SPE in the firmware's settings"};
  }
  if (!hardware.cpu_announces_sampling) {
    return {"the CPU does not announce it, so the firmware may have turned it off",
            "enable it in the firmware's settings"};
  }
  return {"the CPU has it, but this kernel has no memory events for this model",
          "use a newer kernel"};
}

}  // namespace

HardwareSupport probe_hardware(const std::string& root) {
  HardwareSupport hardware;
  hardware.devices = root + "/sys/bus/event_source/devices";
  for (const std::string& name : list_folder(hardware.devices)) {
    if (!can_sample_memory(hardware.devices, name)) {
      hardware.other_pmus.push_back(name);
    } else if (auto pmu = read_pmu(hardware.devices, name)) {
      hardware.pmus.push_back(std::move(*pmu));
    }
  }
  for (const Sampler& sampler : samplers) {
    if (!pmus_with(sampler.driver, hardware).empty()) hardware.sampler = sampler.driver;
  }
  read_cpu_facts(root, hardware);
  if (hardware.vendor == Vendor::arm || hardware.sampler == Driver::spe)
    hardware.midrs = read_midrs(root);
  if (hardware.vendor == Vendor::arm && hardware.sampler == Driver::generic) {
    hardware.isolates_page_tables = isolates_page_tables(root);
  }
  return hardware;
}

std::optional<Pmu> find_pmu(const HardwareSupport& hardware, std::string_view name) {
  const auto known = std::ranges::find(hardware.pmus, name, &Pmu::name);
  if (known != hardware.pmus.end()) return *known;
  const auto other = std::ranges::find(hardware.other_pmus, name);
  return other == hardware.other_pmus.end() ? std::nullopt : read_pmu(hardware.devices, *other);
}

std::vector<Pmu> all_pmus(const HardwareSupport& hardware) {
  std::vector<Pmu> pmus = hardware.pmus;
  for (const std::string& name : hardware.other_pmus) {
    if (auto pmu = read_pmu(hardware.devices, name)) pmus.push_back(std::move(*pmu));
  }
  return pmus;
}

std::vector<const Pmu*> pmus_with(Driver sampler, const HardwareSupport& hardware) {
  std::vector<const Pmu*> pmus;
  for (const Pmu& pmu : hardware.pmus) {
    if (serves(pmu, sampler)) pmus.push_back(&pmu);
  }
  return pmus;
}

Error hardware_unavailable(Driver sampler, const HardwareSupport& hardware) {
  const Sampler& missing = sampler_with(sampler);
  const auto [cause, remedy] = obstacle_to(missing, hardware);
  const std::string_view others =
      hardware.sampler == Driver::generic ? "timer or faults" : sampler_with(hardware.sampler).name;
  return failure(
      Reason::unavailable,
      fmt::format("missing hardware: this host exposes no {} PMU ({})", missing.name, cause),
      fmt::format("{}{}use --source {}", remedy, remedy.empty() ? "" : ", or ", others));
}

}  // namespace addrtop
