#include "counting/presets.h"

#include <algorithm>
#include <array>

#include "model/text.h"

namespace addrtop::counting {
namespace {

// Names in capitals are libpfm4's, and those with underscores in lower case are Arm's in sysfs.
// A generic event stands in only where the kernel gives it this meaning: cache-misses, for one,
// is the last level on Intel, the second on AMD and the first on Arm.
#define AMD_L2 "CORE_TO_L2_CACHEABLE_REQUEST_ACCESS_STATUS"
#define AMD_L2_DATA_HITS ":LS_RD_BLK_C_S:LS_RD_BLK_L_HIT_X:LS_RD_BLK_L_HIT_S:LS_RD_BLK_X"
#define AMD_L2_CODE_HITS ":IC_FILL_HIT_X:IC_FILL_HIT_S"
#define INTEL_FP "FP_ARITH_INST_RETIRED"

constexpr auto preset_table = std::to_array<Preset>({
    {"cycles", "PAPI_TOT_CYC", "core cycles", "cycles"},
    {"ref-cycles", "PAPI_REF_CYC", "cycles at the nominal speed", "ref-cycles"},
    {"instructions", "PAPI_TOT_INS", "instructions retired", "instructions"},
    {"resource-stalls", "PAPI_RES_STL", "cycles stalled for a back-end resource",
     "RESOURCE_STALLS:ANY | stalled-cycles-backend"},
    {"loads", "PAPI_LD_INS", "loads retired",
     "MEM_INST_RETIRED:ALL_LOADS | intel: L1-dcache-loads | ld_retired"},
    {"stores", "PAPI_SR_INS", "stores retired",
     "MEM_INST_RETIRED:ALL_STORES | intel: L1-dcache-stores | st_retired"},
    {"loads-and-stores", "PAPI_LST_INS", "loads and stores retired",
     "MEM_INST_RETIRED:ALL_LOADS + MEM_INST_RETIRED:ALL_STORES"
     " | intel: L1-dcache-loads + L1-dcache-stores | ld_retired + st_retired"},

    {"branches", "PAPI_BR_INS", "branches", "branches"},
    {"branch-misses", "PAPI_BR_MSP", "mispredicted branches, of any kind", "branch-misses"},
    {"conditional-branches", "PAPI_BR_CN", "conditional branches",
     "BR_INST_RETIRED:COND | BR_INST_RETIRED:CONDITIONAL"
     " | RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS"},
    {"unconditional-branches", "PAPI_BR_UCN", "unconditional branches",
     "branches - BR_INST_RETIRED:COND | branches - BR_INST_RETIRED:CONDITIONAL"
     " | branches - RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS"},
    {"taken-branches", "PAPI_BR_TKN", "conditional branches taken",
     "BR_INST_RETIRED:COND_TAKEN | BR_INST_RETIRED:CONDITIONAL - BR_INST_RETIRED:NOT_TAKEN"
     " | RETIRED_TAKEN_BRANCH_INSTRUCTIONS + RETIRED_CONDITIONAL_BRANCH_INSTRUCTIONS - branches"},
    {"untaken-branches", "PAPI_BR_NTK", "conditional branches not taken",
     "BR_INST_RETIRED:COND_NTAKEN | BR_INST_RETIRED:NOT_TAKEN"
     " | branches - RETIRED_TAKEN_BRANCH_INSTRUCTIONS"},
    {"predicted-branches", "PAPI_BR_PRC", "conditional branches predicted correctly",
     "BR_INST_RETIRED:COND - BR_MISP_RETIRED:COND"
     " | BR_INST_RETIRED:CONDITIONAL - BR_MISP_RETIRED:CONDITIONAL"},

    {"l1-data-accesses", "PAPI_L1_DCA", "L1 data cache accesses",
     "l1d_cache | LS_DISPATCH:LD_DISPATCH:STORE_DISPATCH:LD_ST_DISPATCH"
     " | L1-dcache-loads + L1-dcache-stores"},
    {"l1-data-reads", "PAPI_L1_DCR", "L1 data cache reads",
     "intel: L1-dcache-loads | L1D_CACHE_RD"},
    {"l1-data-writes", "PAPI_L1_DCW", "L1 data cache writes",
     "intel: L1-dcache-stores | L1D_CACHE_WR"},
    {"l1-data-misses", "PAPI_L1_DCM", "L1 data cache misses",
     "L1D:REPLACEMENT | l1d_cache_refill | L1-dcache-load-misses"},
    {"l1-load-misses", "PAPI_L1_LDM", "loads that missed L1",
     "MEM_LOAD_RETIRED:L1_MISS | MEM_LOAD_UOPS_RETIRED:L1_MISS | L1D_CACHE_REFILL_RD"},
    {"l1-store-misses", "PAPI_L1_STM", "stores that missed L1",
     "L2_RQSTS:ALL_RFO | L1D_CACHE_REFILL_WR"},
    {"l1-code-accesses", "PAPI_L1_ICA", "L1 instruction cache accesses", "L1-icache-loads"},
    {"l1-code-misses", "PAPI_L1_ICM", "L1 instruction cache misses",
     "L2_RQSTS:ALL_CODE_RD | L1-icache-load-misses"},
    {"l1-misses", "PAPI_L1_TCM", "L1 misses, of data and instructions",
     "L1D:REPLACEMENT + L2_RQSTS:ALL_CODE_RD | l1d_cache_refill + l1i_cache_refill"
     " | L1-dcache-load-misses + L1-icache-load-misses"},

    {"l2-data-accesses", "PAPI_L2_DCA", "L2 accesses for data",
     "L2_RQSTS:REFERENCES - L2_RQSTS:ALL_CODE_RD"
     " | L2_RQSTS:ALL_DEMAND_DATA_RD + L2_RQSTS:ALL_RFO | " AMD_L2 AMD_L2_DATA_HITS ":LS_RD_BLK_C"},
    {"l2-data-reads", "PAPI_L2_DCR", "L2 reads of data",
     "L2_RQSTS:ALL_DEMAND_DATA_RD | REQUESTS_TO_L2_GROUP1:RD_BLK_L"},
    {"l2-data-writes", "PAPI_L2_DCW", "L2 requests for a line to write",
     "L2_RQSTS:ALL_RFO | REQUESTS_TO_L2_GROUP1:RD_BLK_X"},
    {"l2-data-hits", "PAPI_L2_DCH", "L2 hits for data",
     "L2_RQSTS:DEMAND_DATA_RD_HIT + L2_RQSTS:RFO_HIT | " AMD_L2 AMD_L2_DATA_HITS},
    {"l2-data-misses", "PAPI_L2_DCM", "L2 misses for data",
     "L2_RQSTS:MISS - L2_RQSTS:CODE_RD_MISS"
     " | L2_RQSTS:DEMAND_DATA_RD_MISS + L2_RQSTS:RFO_MISS"
     " | L2_RQSTS:ALL_DEMAND_DATA_RD - L2_RQSTS:DEMAND_DATA_RD_HIT + L2_RQSTS:RFO_MISS"
     " | " AMD_L2 ":LS_RD_BLK_C"},
    {"l2-load-misses", "PAPI_L2_LDM", "loads that missed L2",
     "MEM_LOAD_RETIRED:L2_MISS | MEM_LOAD_UOPS_RETIRED:L2_MISS"},
    {"l2-store-misses", "PAPI_L2_STM", "stores that missed L2", "L2_RQSTS:RFO_MISS"},
    {"l2-code-accesses", "PAPI_L2_ICA", "L2 accesses for instructions",
     "L2_RQSTS:ALL_CODE_RD | " AMD_L2 AMD_L2_CODE_HITS ":IC_FILL_MISS"},
    {"l2-code-hits", "PAPI_L2_ICH", "L2 hits for instructions",
     "L2_RQSTS:CODE_RD_HIT | " AMD_L2 AMD_L2_CODE_HITS},
    {"l2-code-misses", "PAPI_L2_ICM", "L2 misses for instructions",
     "L2_RQSTS:CODE_RD_MISS | " AMD_L2 ":IC_FILL_MISS"},
    {"l2-accesses", "PAPI_L2_TCA", "L2 accesses, for data and instructions",
     "L2_RQSTS:REFERENCES | L2_RQSTS:ALL_DEMAND_DATA_RD + L2_RQSTS:ALL_RFO + L2_RQSTS:ALL_CODE_RD"
     " | l2d_cache | " AMD_L2 AMD_L2_DATA_HITS AMD_L2_CODE_HITS ":LS_RD_BLK_C:IC_FILL_MISS"},
    {"l2-misses", "PAPI_L2_TCM", "L2 misses, for data and instructions",
     "L2_RQSTS:MISS | L2_RQSTS:DEMAND_DATA_RD_MISS + L2_RQSTS:RFO_MISS + L2_RQSTS:CODE_RD_MISS"
     " | l2d_cache_refill | " AMD_L2 ":LS_RD_BLK_C:IC_FILL_MISS"},

    {"l3-accesses", "PAPI_L3_TCA", "last-level cache accesses",
     "intel: cache-references | l3d_cache"},
    {"l3-misses", "PAPI_L3_TCM", "last-level cache misses",
     "intel: cache-misses | l3d_cache_refill"},
    {"l3-data-reads", "PAPI_L3_DCR", "last-level cache reads of data", "LLC-loads"},
    {"l3-data-writes", "PAPI_L3_DCW", "last-level cache requests for a line to write",
     "LLC-stores"},
    {"l3-load-misses", "PAPI_L3_LDM", "loads that missed the last level",
     "MEM_LOAD_RETIRED:L3_MISS | MEM_LOAD_UOPS_RETIRED:L3_MISS | LLC-load-misses"},
    {"l3-store-misses", "PAPI_L3_STM", "stores that missed the last level", "LLC-store-misses"},

    // AMD and Arm count stores among the "loads".
    {"tlb-data-misses", "PAPI_TLB_DM", "data TLB misses",
     "dTLB-load-misses + dTLB-store-misses | amd: dTLB-load-misses | arm: dTLB-load-misses"},
    {"tlb-code-misses", "PAPI_TLB_IM", "instruction TLB misses", "iTLB-load-misses"},
    {"tlb-misses", "PAPI_TLB_TL", "TLB misses, for data and instructions",
     "dTLB-load-misses + dTLB-store-misses + iTLB-load-misses"
     " | amd: dTLB-load-misses + iTLB-load-misses | arm: dTLB-load-misses + iTLB-load-misses"},

    {"flops", "PAPI_FP_OPS", "floating-point operations", "RETIRED_SSE_AVX_FLOPS:ANY"},
    {"single-flops", "PAPI_SP_OPS", "single-precision operations",
     INTEL_FP ":SCALAR_SINGLE + 4*" INTEL_FP ":128B_PACKED_SINGLE + 8*" INTEL_FP
              ":256B_PACKED_SINGLE + 16*" INTEL_FP ":512B_PACKED_SINGLE"},
    {"double-flops", "PAPI_DP_OPS", "double-precision operations",
     INTEL_FP ":SCALAR_DOUBLE + 2*" INTEL_FP ":128B_PACKED_DOUBLE + 4*" INTEL_FP
              ":256B_PACKED_DOUBLE + 8*" INTEL_FP ":512B_PACKED_DOUBLE"},
});

#undef AMD_L2
#undef AMD_L2_DATA_HITS
#undef AMD_L2_CODE_HITS
#undef INTEL_FP

constexpr auto metric_table = std::to_array<Metric>({
    {"ipc", "instructions per cycle", "instructions", "cycles"},
    {"branch-miss-ratio", "the share of branches mispredicted", "branch-misses", "branches"},
    {"cache-miss-ratio", "the share of the kernel's cache-references that missed", "cache-misses",
     "cache-references"},
    {"l1-data-miss-ratio", "the share of L1 data accesses that missed", "l1-data-misses",
     "l1-data-accesses"},
    {"l2-data-miss-ratio", "the share of L2 data accesses that missed", "l2-data-misses",
     "l2-data-accesses"},
    {"l2-miss-ratio", "the share of L2 accesses that missed", "l2-misses", "l2-accesses"},
    {"l3-miss-ratio", "the share of last-level accesses that missed", "l3-misses", "l3-accesses"},
    {"tlb-data-miss-ratio", "data TLB misses per L1 data access", "tlb-data-misses",
     "l1-data-accesses"},
    {"major-fault-ratio", "the share of page faults that were major", "major-faults",
     "page-faults"},
});

}  // namespace

std::span<const Preset> presets() { return preset_table; }

std::span<const Metric> metrics() { return metric_table; }

const Preset* find_preset(std::string_view name) {
  const std::string wanted = lower_case(name);
  for (const Preset& preset : preset_table) {
    if (wanted == preset.name || wanted == lower_case(preset.papi_name)) return &preset;
  }
  return nullptr;
}

const Metric* find_metric(std::string_view name) {
  const auto* metric = std::ranges::find(metric_table, lower_case(name), &Metric::name);
  return metric != metric_table.end() ? metric : nullptr;
}

}  // namespace addrtop::counting
