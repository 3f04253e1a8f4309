#pragma once

#include <map>

#include "analysis/layout/layout_report.h"

namespace addrtop {

// For each thread, its samples on each of a type's fields.
using SamplesByThread = std::map<u64, std::vector<u64>>;

// Whether bringing the type's members together could make threads share a line falsely. That may
// be what its present layout prevents, so samples of sharing cannot tell.
bool keeps_threads_apart(const TypeLayout& type, const SamplesByThread& threads, u64 line_size);

}  // namespace addrtop
