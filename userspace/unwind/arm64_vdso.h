#pragma once

#include "binary/binary.h"
#include "unwind/frame_rule.h"

namespace addrtop::unwind {

// The kernel builds arm64's vDSO without unwind tables, so its rules are read from its code.
// Nothing for a function that has a frame of its own.
std::optional<FrameRule> arm64_vdso_rule(Binary& vdso, u64 address);

}  // namespace addrtop::unwind
