#pragma once

#include <algorithm>
#include <cstring>

#include "bpf/mapping_probes.h"
#include "formats/perf/records.h"

namespace addrtop {

// A record of the mapping probes. It is a sample with these fields.
struct MappingChange : at_mapping_change {
  static constexpr u64 sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW;

  u32 pid;
  u64 time;

  // Nothing for any other record.
  static std::optional<MappingChange> from(const perf::Record& record) {
    constexpr std::size_t before_change = 2 * sizeof(u64) + sizeof(u32);
    if (record.type != PERF_RECORD_SAMPLE || record.body.size() < before_change + AT_REMOVAL_BYTES)
      return {};
    ByteReader in(record.body);
    const auto pid = in.read<u32>();
    in.read<u32>();  // the tid
    const auto time = in.read<u64>();
    in.read<u32>();  // the size
    at_mapping_change change{};
    std::memcpy(&change, in.rest().data(), std::min(in.rest().size(), sizeof change));
    if (change.mark != AT_CHANGE_MARK) return {};
    return MappingChange{change, pid, time};
  }
};

inline ProcessEvent unmapping(u32 pid, u64 time, u64 start, u64 length) {
  return {.kind = ProcessEvent::Kind::unmapped,
          .time = time,
          .pid = pid,
          .tid = pid,
          .start = start,
          .length = length};
}

}  // namespace addrtop
