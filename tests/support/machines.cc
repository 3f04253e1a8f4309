#include "support/machines.h"

#include <filesystem>

#include "filter/filter.h"
#include "support/process.h"

using namespace addrtop;

namespace test {
namespace {

Machine pmu(const std::string& name, Machine files) {
  for (std::string& line : files) line.insert(0, name + "/");
  return files;
}

Machine intel_core(const std::string& name, const std::string& model, const Machine& more) {
  return Machine{"/proc/cpuinfo vendor_id\t: GenuineIntel\nflags\t: fpu pebs"} +
         pmu(name, Machine{"type 4", "caps/pmu_name " + model, "caps/max_precise 3",
                           "format/event config:0-7", "format/umask config:8-15",
                           "format/inv config:23", "format/cmask config:24-31",
                           "format/ldlat config1:0-15", "events/cpu-cycles event=0x3c",
                           "events/mem-loads event=0xcd,umask=0x1,ldlat=3"} +
                       more);
}

const Machine golden_cove{"events/mem-stores event=0xcd,umask=0x2",
                          "events/mem-loads-aux event=0x03,umask=0x82"};

}  // namespace

Machine westmere() {
  return intel_core("cpu", "westmere",
                    {"events/mem-loads event=0x0b,umask=0x10,ldlat=3", "caps/max_precise 2"});
}

Machine ivy_bridge() {
  return intel_core("cpu", "ivybridge", {"events/mem-stores event=0xcd,umask=0x2"});
}

Machine broadwell() {
  return intel_core("cpu", "broadwell", {"events/mem-stores event=0xd0,umask=0x82"});
}

Machine skylake() {
  return broadwell() + Machine{"cpu/caps/pmu_name skylake"} +
         pmu("uncore_imc_0",
             {"type 14", "cpumask 0,28", "format/event config:0-7", "format/umask config:8-15",
              "events/cas_count_read event=0x04,umask=0x03", "events/cas_count_read.unit MiB"});
}

Machine sapphire_rapids() { return intel_core("cpu", "sapphire_rapids", golden_cove); }

Machine alder_lake() {
  return intel_core("cpu_core", "alderlake_hybrid", golden_cove + Machine{"cpus 0-3"}) +
         intel_core("cpu_atom", "alderlake_hybrid",
                    {"type 10", "cpus 4-5", "events/mem-loads event=0xd0,umask=0x5,ldlat=3",
                     "events/mem-stores event=0xd0,umask=0x6"});
}

Machine zen(int generation) {
  Machine op{"type 11", "format/cnt_ctl config:19"};
  if (generation >= 4) op = op + Machine{"format/l3missonly config:16"};
  if (generation >= 5) op = op + Machine{"format/ldlat config1:0-11", "format/swfilt config2:0"};
  return Machine{"/proc/cpuinfo vendor_id\t: AuthenticAMD\nflags\t: fpu ibs"} +
         pmu("cpu", {"type 4", "format/event config:0-7,32-35", "format/umask config:8-15"}) +
         pmu("ibs_fetch", {"type 10", "format/rand_en config:57"}) + pmu("ibs_op", op);
}

Machine neoverse() {
  const Machine spe{"caps/min_interval 1024",          "format/ts_enable config:0",
                    "format/pa_enable config:1",       "format/jitter config:16",
                    "format/branch_filter config:32",  "format/load_filter config:33",
                    "format/store_filter config:34",   "format/event_filter config1:0-63",
                    "format/min_latency config2:0-11", "format/inv_event_filter config3:0-63"};
  return Machine{"/proc/cpuinfo CPU implementer\t: 0x41",
                 "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1 0x00000000413fd0c1",
                 "/sys/devices/system/cpu/cpu2/regs/identification/midr_el1 0x00000000411fd401"} +
         pmu("armv8_pmuv3_0", {"type 8", "cpus 0-3", "format/event config:0-15"}) +
         pmu("arm_spe_0", spe + Machine{"type 9", "cpumask 0-1"}) +
         pmu("arm_spe_1", spe + Machine{"type 10", "cpumask 2-3"});
}

Machine virtual_machine() {
  return {"/proc/cpuinfo vendor_id\t: GenuineIntel\nflags\t: fpu hypervisor", "software/type 1"};
}

void write_machine(const Machine& machine) {
  for (const std::string& line : machine) {
    const std::size_t space = line.find(' ');
    const std::filesystem::path path =
        (line[0] == '/' ? "." : "sys/bus/event_source/devices/") + line.substr(0, space);
    std::filesystem::create_directories(path.parent_path());
    write_file(path, line.substr(space + 1) + "\n");
  }
}

HardwareSupport probe(const Machine& machine) {
  const ScratchFolder folder;
  write_machine(machine);
  return probe_hardware(".");
}

SourcePlan plan(const Machine& machine, const SourceRequest& request, const std::string& filter) {
  const ScratchFolder folder;
  write_machine(machine);
  const HardwareSupport hardware = probe_hardware(".");
  const SourceChoice choice = choose_source(request, hardware);
  RunInfo run;
  run.latency_unit = choice.latency_unit;
  run.host.cpu_khz = 2'000'000;
  const Filter compiled(
      {request.min_latency, filter.empty() ? std::nullopt : std::optional(filter)}, run);
  return plan_source(request, choice, hardware, bounds_of(compiled));
}

SourceRequest with_events(const std::string& list) {
  SourceRequest request;
  request.events = {list};
  return request;
}

SourceRequest with_threshold(u64 cycles) {
  SourceRequest request;
  request.min_latency = Latency{cycles};
  return request;
}

}  // namespace test
