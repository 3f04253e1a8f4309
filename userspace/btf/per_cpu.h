#pragma once

#include <map>

#include "btf/btf_types.h"
#include "btf/running_kernel.h"

namespace addrtop::types {

// How x86 code reaches the variables of which each CPU has a copy: by adding that CPU's base to an
// address in their section.
struct PerCpuLayout {
  u64 section = 0;             // it starts at 0 before Linux 6.15
  std::optional<u64> bases{};  // the address of `__per_cpu_offset`, which has one for each CPU
};

// Most kernels list no variables among their symbols. These functions tell where the two are, since
// each accesses only `current_task` or only `__per_cpu_offset` in that manner.
inline constexpr auto per_cpu_witnesses =
    std::to_array<std::string_view>({"__x64_sys_gettid", "__do_sys_gettid", "idle_cpu"});

// `witnesses` has the addresses of those that the kernel lists. Nothing if their code leaves a
// doubt.
std::optional<PerCpuLayout> find_per_cpu_layout(const RunningKernel& kernel, const BtfTypes& types,
                                                const std::map<std::string_view, u64>& witnesses);

}  // namespace addrtop::types
