#pragma once

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

#include "bpf/event_traits.h"
#include "model/sample.h"
#include "model/untyped.h"

// Whether a sample's ip leads to the instruction that made its access, as a type requires.
namespace addrtop {

// An x86 watchpoint traps after the instruction, and an Arm one before it.
inline u32 ip_traits_of_watchpoint(std::string_view arch) {
  if (arch == "x86_64") return AT_HAS_NEXT_IP;
  return arch == "aarch64" ? u32{AT_HAS_EXACT_IP} : 0;
}

// The at_trait bits about the ip that hold for all of an event's samples. `precise_ip` has no part
// in them, since software events and Arm's counters accept it and stay inexact.
inline u32 ip_traits_of(const perf_event_attr& attr, std::string_view arch) {
  if (attr.type == PERF_TYPE_BREAKPOINT)
    return attr.bp_type == HW_BREAKPOINT_X ? 0 : ip_traits_of_watchpoint(arch);
  const bool is_fault = attr.config == PERF_COUNT_SW_PAGE_FAULTS ||
                        attr.config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                        attr.config == PERF_COUNT_SW_PAGE_FAULTS_MAJ;
  return attr.type == PERF_TYPE_SOFTWARE && is_fault ? u32{AT_IS_FAULT} : 0;
}

inline at_ip_role ip_role(const Sample& sample) {
  const u32 recovery = at_recovery_of(&sample);
  switch (recovery) {
    case 0: return static_cast<at_ip_role>(sample.flags & AT_IP_ROLE);
    // A row of counts may have lost the operation that these have.
    case AT_REGISTER_OVERWRITTEN:
    case AT_GATHER: return AT_IP_ACCESSES;
    default: return at_is_recovered(recovery) || sample.op != 0 ? AT_IP_ACCESSES : AT_IP_IS_INEXACT;
  }
}

inline void set_ip_role(Sample& sample, u32 role) {
  sample.flags = static_cast<u16>((sample.flags & ~u32{AT_IP_ROLE}) | role);
}

// Why a sample can have no type, whatever the code at its ip is. Nothing if that code decides.
inline std::optional<Untyped> obstacle_to_type(const Sample& sample) {
  const u32 recovery = at_recovery_of(&sample);
  const at_ip_role role = ip_role(sample);
  if (has(sample, AT_IN_KERNEL) || at_is_of_kernel(recovery) || is_kernel_address(sample.ip)) {
    const bool is_exact = role == AT_IP_ACCESSES || role == AT_IP_FOLLOWS;
    return is_exact && is_kernel_address(sample.ip) ? std::nullopt : std::optional(Untyped::kernel);
  }
  if (role == AT_IP_IS_FETCHED || recovery == AT_NO_MEMORY_OPERAND) return Untyped::no_access;
  if (role == AT_IP_IS_INEXACT || !has(sample, AT_HAS_IP)) return Untyped::inexact_ip;
  return has(sample, AT_HAS_PID) ? std::nullopt : std::optional(Untyped::no_code);
}

}  // namespace addrtop
