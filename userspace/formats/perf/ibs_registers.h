#pragma once

#include <optional>

#include "formats/bytes.h"

namespace addrtop::perf {

// A load or a store, as IBS's own registers describe it. What they do not tell is 0.
struct IbsAccess {
  u64 data_src = 0;  // a perf_mem_data_src
  u64 address = 0;
  u64 physical_address = 0;
  u64 latency = 0;
};

// `raw` is the PERF_SAMPLE_RAW of ibs_op. Nothing for an operation that does not touch memory.
std::optional<IbsAccess> access_in_ibs_registers(Bytes raw);

}  // namespace addrtop::perf
