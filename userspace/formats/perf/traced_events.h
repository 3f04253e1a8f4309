#pragma once

#include "formats/perf/header.h"

// What the events of a perf.data file say about its processor trace.
namespace addrtop::perf {

// The event that made a processor trace; none if the file has no such trace.
std::optional<u16> tracing_event(const Header& header);

// Whether an event gives samples of its own beside that one.
bool has_samples_beside(const Header& header, u16 tracer);

// Whether samples carry pieces of the trace, which then is nowhere else.
bool samples_carry_trace(const Header& header);

// `tracer` is an event of Intel PT.
PtSetup pt_setup_of(const Header& header, u16 tracer);

// One word of the description in AuxInfo; 0 if an older perf has not written it.
u64 aux_detail(const Header& header, std::size_t index);

}  // namespace addrtop::perf
