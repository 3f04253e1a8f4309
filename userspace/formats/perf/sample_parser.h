#pragma once

#include "bpf/event_traits.h"
#include "formats/data_source_cache.h"
#include "formats/perf/records.h"

namespace addrtop::perf {

// How to read one event's samples.
struct SampleLayout {
  perf_event_attr attr;
  u32 traits;        // at_trait bits
  u16 event;         // its index in the run
  u16 counters = 0;  // how many of its group's last values are kept with a sample
};

// Adds the sample to `out`, and returns it. Throws Malformed. A cache makes it quicker.
Sample& parse_sample(const SampleLayout& layout, const Record& record, SampleBuffer& out,
                     DataSourceCache* data_sources = nullptr);

}  // namespace addrtop::perf
