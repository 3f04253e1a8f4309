#include "formats/perf/traced_events.h"

namespace addrtop::perf {

u64 aux_detail(const Header& header, std::size_t index) {
  const Bytes details = header.aux_info().details;
  if (details.size() / sizeof(u64) <= index) return 0;
  return ByteReader(details.subspan(index * sizeof(u64))).read<u64>();
}

std::optional<u16> tracing_event(const Header& header) {
  switch (header.aux_info().kind) {
    case AuxInfo::intel_pt:
    case AuxInfo::intel_bts: return header.event_of_pmu(aux_detail(header, 0));
    case AuxInfo::cs_etm: return header.event_of_pmu(aux_detail(header, 1) >> 32);
    default: return {};
  }
}

bool has_samples_beside(const Header& header, u16 tracer) {
  return std::ranges::any_of(header.events(), [&](const Event& event) {
    const perf_event_attr& attr = event.attr;
    // perf adds these two by itself, to hear of mappings and of switches.
    const bool is_helper =
        (attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY) ||
        event.name == "sched:sched_switch";
    return attr.type != header.events()[tracer].attr.type && !is_helper;
  });
}

bool samples_carry_trace(const Header& header) {
  return std::ranges::any_of(header.events(), [](const Event& event) {
    return (event.attr.sample_type & PERF_SAMPLE_AUX) != 0;
  });
}

PtSetup pt_setup_of(const Header& header, u16 tracer) {
  return {.config = header.events()[tracer].attr.config,
          .cpu_identity = header.cpu_identity(),
          .tsc_ticks = static_cast<u32>(aux_detail(header, 12)),
          .per_crystal_ticks = static_cast<u32>(aux_detail(header, 13)),
          .nominal_ratio = static_cast<u8>(aux_detail(header, 15))};
}

}  // namespace addrtop::perf
