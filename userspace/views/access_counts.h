#pragma once

#include "analysis/layout/code_sites.h"
#include "model/units.h"
#include "views/row_members.h"
#include "views/text_table.h"

// How layouts and annotated code show the samples on a member or an instruction.
namespace addrtop {

inline std::optional<u64> mean_latency(const Tally& tally) {
  return tally.timed != 0 ? std::optional(tally.latency_sum / tally.timed) : std::nullopt;
}

inline std::string mean_latency_text(const Tally& tally, LatencyUnit unit) {
  const auto mean = mean_latency(tally);
  return mean ? format_latency(*mean, unit) : "";
}

inline void add_access_counts(MemberWriter& out, const AccessCounts& counts, double share) {
  add_tally(out, counts.tally, share);
  const bool knows_operations = counts.has_operations() || counts.tally.samples == 0;
  out.add("reads", knows_operations ? number_cell(counts.reads) : Cell{});
  out.add("writes", knows_operations ? number_cell(counts.writes) : Cell{});
  out.add_number("latency_mean", mean_latency(counts.tally));
  out.add("latency_max", counts.tally.timed != 0 ? number_cell(counts.tally.latency_max) : Cell{});
}

}  // namespace addrtop
