#pragma once

#include <optional>

#include "capture/bpf/kernel_types.h"
#include "model/error.h"

// What the running kernel offers the sampler's BPF programs, as its own BTF tells.
namespace addrtop {

// The excerpt for all our programs, which is made once. Throws std::system_error without BTF.
const KernelTypes& own_kernel_types();

// Why the kernel cannot run the programs, whoever loads them.
std::optional<Error> kernel_obstacle_to_bpf();
// That, or why this process may not load them.
std::optional<Error> obstacle_to_bpf_path();

// Whether the kernel fills in a sample's physical address before a program sees it.
bool programs_see_physical_addresses();

// The cause and the fix, for the errno of a call that makes a map or loads a program.
Error cannot_load_bpf(int error);

}  // namespace addrtop
