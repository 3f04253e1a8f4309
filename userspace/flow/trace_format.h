#pragma once

#include "flow/code_files.h"
#include "flow/etm_decoder.h"
#include "flow/held_trace.h"

namespace addrtop::flow {

// The kind of processor trace that a perf.data file has, as perf has described it there.
class TraceFormat {
 public:
  // Throws Malformed, or an Error if this build cannot decode it. `header` has a tracing_event().
  explicit TraceFormat(const perf::Header& header);

  // Takes the kernel's records that add to the description.
  void absorb(const perf_event_attr& attr, const perf::Record& record);

  [[nodiscard]] std::string_view name() const { return name_; }
  [[nodiscard]] u16 event() const { return event_; }
  [[nodiscard]] const HeldTrace::Rules& rules() const { return rules_; }
  [[nodiscard]] bool needs_code() const { return kind_ != perf::AuxInfo::intel_bts; }
  [[nodiscard]] bool has_branches() const { return pt_.has_branches(); }
  // The time of a Moment's ticks on the clock of the file's records; 0 is unknown.
  [[nodiscard]] u64 time_of(u64 ticks) const {
    return ticks == 0 || clock_.mult == 0 ? 0 : at_spe_time(&clock_, ticks);
  }

  // A decoder for the pieces of one buffer, which have `flags`.
  std::unique_ptr<TraceDecoder> make_decoder(const HeldTrace::Owner& owner, u64 flags,
                                             CodeFiles& code, TraceLosses& losses) const;

 private:
  void read_pt(const perf::Header& header);
  void read_etm(const perf::Header& header);
  [[nodiscard]] std::vector<EtmUnit> units_of(const HeldTrace::Owner& owner, bool has_frames) const;

  u32 kind_;
  u16 event_;
  std::string_view name_;
  HeldTrace::Rules rules_{};
  at_spe_clock clock_{};
  PtSetup pt_;
  std::map<u32, EtmUnit> units_;  // by CPU
  bool has_announced_ids_ = false;
};

}  // namespace addrtop::flow
