#pragma once

#include "formats/perf/aux_decoder.h"

namespace addrtop::flow {

// Makes a sample of each taken branch in the Intel PT, BTS or CoreSight trace of a perf.data file.
// `identify` gives a mapping its file's id, where the file has left that out. Throws as TraceFormat
// does.
std::unique_ptr<perf::AuxDecoder> decode_processor_trace(
    const perf::Header& header, std::function<void(ProcessEvent&)> identify);

}  // namespace addrtop::flow
