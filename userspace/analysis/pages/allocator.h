#pragma once

#include "analysis/pages/working_set_report.h"
#include "model/process_table.h"

namespace addrtop {

// Who is likely to manage a process's heap, judged by the libraries that it has mapped.
Allocator allocator_of(u32 pid, const ProcessTable& processes);

}  // namespace addrtop
