#pragma once

#include <vector>

#include "flow/trace_decoder.h"

namespace addrtop::flow {

// The trace unit of one CPU, an ETMv4 or an ETE, as its registers describe it.
struct EtmUnit {
  u32 cpu = 0;
  bool is_ete = false;
  bool has_system_time = false;  // its timestamps are those of the CPUs' timer
  u32 id = 0;                    // of its bytes among those of other units
  u32 sink = 0;                  // units that write to different ones may have the same id
  u32 configr = 0;
  u32 idr0 = 0;
  u32 idr1 = 0;
  u32 idr2 = 0;
  u32 idr8 = 0;
  u32 devarch = 0;
};

// Why CoreSight traces cannot be decoded here; nothing if they can.
std::optional<Error> obstacle_to_etm();

// Decodes with OpenCSD. The bytes of `units` are mixed in frames, or else they are those of the
// first alone. Throws if there is an obstacle_to_etm().
std::unique_ptr<TraceDecoder> make_etm_decoder(const std::vector<EtmUnit>& units, bool has_frames,
                                               TraceLosses& losses);

}  // namespace addrtop::flow
