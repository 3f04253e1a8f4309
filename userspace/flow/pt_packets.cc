#include "flow/pt_packets.h"

#ifdef ADDRTOP_WITH_LIBIPT
#include <intel-pt.h>
#endif

#include "model/text.h"
#include "model/units.h"
#include "system/late_library.h"

namespace addrtop::flow {

std::size_t next_pt_start(Bytes trace, std::size_t start) {
  constexpr std::string_view psb = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82";
  const std::string_view bytes = as_text(trace);
  std::size_t found = bytes.find(psb, start);
  if (found == std::string_view::npos) return trace.size();
  // The packet before it may end in the same two bytes.
  while (bytes.substr(found + 2).starts_with(psb)) found += 2;
  return found;
}

PtPackets::PtPackets(PtSetup setup) : setup_(std::move(setup)) {
  if (auto obstacle = obstacle_to_pt()) throw std::move(*obstacle);
}

#ifdef ADDRTOP_WITH_LIBIPT

namespace {

struct Libipt {
  LateLibrary library{"libipt.so." + std::to_string(LIBIPT_VERSION_MAJOR)};
  ADDRTOP_LATE_FUNCTION(pt_cpu_errata);
  ADDRTOP_LATE_FUNCTION(pt_qry_alloc_decoder);
  ADDRTOP_LATE_FUNCTION(pt_qry_free_decoder);
  ADDRTOP_LATE_FUNCTION(pt_qry_sync_set);
  ADDRTOP_LATE_FUNCTION(pt_qry_get_offset);
  ADDRTOP_LATE_FUNCTION(pt_qry_cond_branch);
  ADDRTOP_LATE_FUNCTION(pt_qry_indirect_branch);
  ADDRTOP_LATE_FUNCTION(pt_qry_event);
  ADDRTOP_LATE_FUNCTION(pt_qry_time);
};

const Libipt& libipt() {
  static const Libipt functions;
  return functions;
}

pt_config config_for(const PtSetup& setup, Bytes trace) {
  pt_config config;
  pt_config_init(&config);
  // The type serves the library's encoder too. Its decoders do not write.
  config.begin = reinterpret_cast<u8*>(const_cast<std::byte*>(trace.data()));
  config.end = config.begin + trace.size();
  config.cpuid_0x15_ebx = setup.tsc_ticks;
  config.cpuid_0x15_eax = setup.per_crystal_ticks;
  config.nom_freq = setup.nominal_ratio;
  config.mtc_freq = setup.config >> 14 & 0xf;
  if (const auto parts = split_at(setup.cpu_identity, ","); parts.size() == 4) {
    config.cpu = {pcv_intel, static_cast<u16>(parse_integer(parts[1]).value_or(0)),
                  static_cast<u8>(parse_integer(parts[2]).value_or(0)),
                  static_cast<u8>(parse_integer(parts[3]).value_or(0))};
    libipt().pt_cpu_errata(&config.errata, &config.cpu);
  }
  return config;
}

PtEvent simplified(const pt_event& event) {
  using Kind = PtEvent::Kind;
  const auto& facts = event.variant;
  const auto if_told = [&event](u64 address) { return event.ip_suppressed != 0 ? 0 : address; };
  // From version 2.1 on, libipt repeats at each starting place whether the trace is on.
  if (event.status_update != 0 && (event.type == ptev_enabled || event.type == ptev_disabled))
    return {};
  switch (event.type) {
    case ptev_enabled: return {.kind = Kind::enabled, .to = facts.enabled.ip};
    case ptev_disabled: return {.kind = Kind::disabled, .to = if_told(facts.disabled.ip)};
    case ptev_async_disabled: return {.kind = Kind::interrupted, .at = facts.async_disabled.at};
    case ptev_async_branch:
      return {Kind::interrupted, facts.async_branch.from, if_told(facts.async_branch.to)};
    case ptev_overflow: return {.kind = Kind::overflow, .to = if_told(facts.overflow.ip)};
    case ptev_exec_mode: {
      const u64 address = if_told(facts.exec_mode.ip);
      const bool is_32_bit = facts.exec_mode.mode != ptem_64bit;
      if (event.status_update != 0 && address != 0) return {Kind::position, address, 0, is_32_bit};
      return {Kind::word_size, 0, address, is_32_bit};
    }
    case ptev_paging: return {.kind = Kind::guest, .is_in_guest = facts.paging.non_root != 0};
    case ptev_async_paging:
      return {.kind = Kind::guest, .is_in_guest = facts.async_paging.non_root != 0};
    default: return {};
  }
}

}  // namespace

std::optional<Error> obstacle_to_pt() {
  if (libipt().library.has_all()) return {};
  return missing_decoder("Intel PT", "libipt", true, "libipt-dev");
}

PtPackets::Answer PtPackets::start(Bytes trace, std::size_t offset) {
  if (!decoder_ || trace.data() != trace_.data() || trace.size() != trace_.size()) {
    const pt_config config = config_for(setup_, trace);
    decoder_ = {libipt().pt_qry_alloc_decoder(&config), libipt().pt_qry_free_decoder};
    trace_ = trace;
  }
  ticks_ = 0;
  uint64_t ip = 0;
  return answer_of(libipt().pt_qry_sync_set(decoder_.get(), &ip, offset));
}

std::size_t PtPackets::offset() const {
  uint64_t offset = 0;
  libipt().pt_qry_get_offset(decoder_.get(), &offset);
  return offset;
}

PtPackets::Answer PtPackets::take_event(PtEvent& event) {
  pt_event told{};
  const int status = libipt().pt_qry_event(decoder_.get(), &told, sizeof told);
  event = simplified(told);
  return status == -pte_bad_query ? Answer::damage : answer_of(status);
}

PtPackets::Answer PtPackets::take_condition(bool& is_taken) {
  int taken = 0;
  const int status = libipt().pt_qry_cond_branch(decoder_.get(), &taken);
  is_taken = taken != 0;
  return answer_of(status);
}

PtPackets::Answer PtPackets::take_target(u64& target) {
  uint64_t ip = 0;
  const int status = libipt().pt_qry_indirect_branch(decoder_.get(), &ip);
  target = status >= 0 && (status & pts_ip_suppressed) == 0 ? ip : 0;
  return answer_of(status);
}

PtPackets::Answer PtPackets::answer_of(int status) {
  if (status == -pte_bad_query) return Answer::other_packet;
  if (status < 0) return status == -pte_eos ? Answer::end : Answer::damage;
  has_event_ = (status & pts_event_pending) != 0;
  is_at_end_ = (status & pts_eos) != 0 && !has_event_;
  if (uint64_t time = 0; libipt().pt_qry_time(decoder_.get(), &time, nullptr, nullptr) >= 0)
    ticks_ = time;
  return Answer::given;
}

#else

std::optional<Error> obstacle_to_pt() {
  return missing_decoder("Intel PT", "libipt", false, "libipt-dev");
}

// The constructor has thrown, so none of these is ever called.
PtPackets::Answer PtPackets::start(Bytes /*trace*/, std::size_t /*offset*/) { return Answer::end; }
std::size_t PtPackets::offset() const { return trace_.size(); }
PtPackets::Answer PtPackets::take_event(PtEvent& /*event*/) { return Answer::end; }
PtPackets::Answer PtPackets::take_condition(bool& /*is_taken*/) { return Answer::end; }
PtPackets::Answer PtPackets::take_target(u64& /*target*/) { return Answer::end; }

#endif

}  // namespace addrtop::flow
