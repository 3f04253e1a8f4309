#include "flow/trace_format.h"

#include "flow/bts_decoder.h"
#include "flow/pt_decoder.h"
#include "formats/perf/traced_events.h"

namespace addrtop::flow {
namespace {

using perf::aux_detail;
using perf::AuxInfo;

constexpr u32 record_of_trace_id = 21;
constexpr u64 aux_flag_unformatted = 0x100;

EtmUnit read_unit(ByteReader& in, u64 version) {
  constexpr u64 etm_v3 = 0x3030303030303030;
  constexpr u64 etm_v4 = 0x4040404040404040;
  constexpr u64 ete = 0x5050505050505050;
  const auto [magic, cpu] = in.read<std::array<u64, 2>>();
  if (magic == etm_v3) {
    throw failure(
        Reason::unavailable,
        "the file has the trace of a 32-bit Arm core, ETMv3 or PTM, which addrtop does not decode",
        "turn it into branch stacks with 'perf inject --itrace=i1000il --strip'");
  }
  if (magic != etm_v4 && magic != ete) throw Malformed("it has a trace unit of an unknown kind");
  ByteReader words(in.take_array(version == 0 ? 7 : in.read<u64>(), sizeof(u64)));
  const auto next = [&words] { return words.empty() ? 0 : static_cast<u32>(words.read<u64>()); };
  EtmUnit unit{.cpu = static_cast<u32>(cpu), .is_ete = magic == ete};
  for (u32* value : {&unit.configr, &unit.id, &unit.idr0, &unit.idr1, &unit.idr2, &unit.idr8})
    *value = next();
  next();  // what may be traced
  if (unit.is_ete) unit.devarch = next();
  unit.has_system_time = next() == 1;
  return unit;
}

}  // namespace

TraceFormat::TraceFormat(const perf::Header& header)
    : kind_(header.aux_info().kind), event_(perf::tracing_event(header).value()) {
  if (kind_ == AuxInfo::intel_pt) {
    read_pt(header);
  } else if (kind_ == AuxInfo::cs_etm) {
    read_etm(header);
  } else {
    name_ = "intel_bts";
    rules_.is_of_snapshots = aux_detail(header, 5) != 0;
  }
}

void TraceFormat::read_pt(const perf::Header& header) {
  if (auto obstacle = obstacle_to_pt()) throw std::move(*obstacle);
  name_ = "intel_pt";
  pt_ = perf::pt_setup_of(header, event_);
  clock_.shift = static_cast<u32>(aux_detail(header, 1));
  clock_.mult = aux_detail(header, 4) != 0 ? static_cast<u32>(aux_detail(header, 2)) : 0;
  clock_.zero = aux_detail(header, 3);
  rules_.is_of_snapshots = aux_detail(header, 8) != 0;
}

void TraceFormat::read_etm(const perf::Header& header) {
  if (auto obstacle = obstacle_to_etm()) throw std::move(*obstacle);
  name_ = "cs_etm";
  clock_ = header.clock();
  ByteReader in(header.aux_info().details);
  const auto [version, type_and_count, is_of_snapshots] = in.read<std::array<u64, 3>>();
  rules_ = {is_of_snapshots != 0, true};
  for (auto left = static_cast<u32>(type_and_count); left != 0; --left) {
    const EtmUnit unit = read_unit(in, version);
    units_[unit.cpu] = unit;
  }
}

// From Linux 6.3 on the kernel chooses the units' ids as it goes, and tells those that it uses.
void TraceFormat::absorb(const perf_event_attr& attr, const perf::Record& record) {
  if (record.type != record_of_trace_id) return;
  const auto told = ByteReader(record.body).read<u64>();
  const auto cpu = perf::origin_of(attr, record).cpu;
  if (!cpu || !units_.contains(*cpu)) return;
  if (!std::exchange(has_announced_ids_, true)) {
    for (auto& [each, unit] : units_) unit.id = 0;
  }
  units_[*cpu].id = told & 0xff;
  units_[*cpu].sink = static_cast<u32>(told >> 8);
}

// The buffer's own unit is the first. Frames may also hold those that share its sink.
std::vector<EtmUnit> TraceFormat::units_of(const HeldTrace::Owner& owner, bool has_frames) const {
  const auto own = owner.is_cpu ? units_.find(owner.id) : units_.end();
  std::vector<EtmUnit> units;
  if (own != units_.end()) units.push_back(own->second);
  for (const auto& [cpu, unit] : units_) {
    if (own == units_.end() || (has_frames && unit.sink == own->second.sink)) units.push_back(unit);
  }
  return units;
}

std::unique_ptr<TraceDecoder> TraceFormat::make_decoder(const HeldTrace::Owner& owner, u64 flags,
                                                        CodeFiles& code,
                                                        TraceLosses& losses) const {
  if (kind_ == AuxInfo::intel_pt) return std::make_unique<PtDecoder>(pt_, code.blocks(), losses);
  if (kind_ == AuxInfo::intel_bts) return std::make_unique<BtsDecoder>(losses);
  const bool has_frames = (flags & aux_flag_unformatted) == 0;
  return make_etm_decoder(units_of(owner, has_frames), has_frames, losses);
}

}  // namespace addrtop::flow
