// The names of the bits are those of IbsOpData2 and IbsOpData3 in AMD's processor references.
#include "formats/perf/ibs_registers.h"

#include <linux/perf_event.h>

#include <array>

namespace addrtop::perf {
namespace {

enum IbsRegister {
  ibs_data2 = 3,
  ibs_data3,
  ibs_linear_address,
  ibs_physical_address,
  ibs_register_count
};

struct IbsStatus {
  bool has_zen4_sources;
  u64 data2;
  u64 data3;

  [[nodiscard]] bool says(u32 place) const { return (data3 >> place & 1) != 0; }
  [[nodiscard]] bool is_load() const { return says(0); }
  [[nodiscard]] bool is_store() const { return says(1); }
  [[nodiscard]] bool missed_l1() const { return says(7); }
  [[nodiscard]] bool has_address() const { return says(17); }
};

u64 ibs_hit_in(u64 level_number, bool is_remote = false) {
  return PERF_MEM_S(LVL, HIT) | level_number << PERF_MEM_LVLNUM_SHIFT |
         (is_remote ? PERF_MEM_S(REMOTE, REMOTE) : 0);
}

std::optional<u64> ibs_level_beyond_l2(const IbsStatus& status) {
  constexpr u64 cxl = 9;
  constexpr u64 io = 10;
  const bool is_remote = (status.data2 >> 4 & 1) != 0;
  const u64 low_source = status.data2 & 7;
  const u64 source =
      status.has_zen4_sources ? (status.data2 >> 6 & 3) << 3 | low_source : low_source;
  if (source == 3) return ibs_hit_in(PERF_MEM_LVLNUM_RAM, is_remote);
  if (source == 7) return ibs_hit_in(io);
  if (status.has_zen4_sources) {
    if (source == 1) return ibs_hit_in(PERF_MEM_LVLNUM_L3);
    if (source == 2 || source == 5) return ibs_hit_in(PERF_MEM_LVLNUM_ANY_CACHE, true);
    if (source == 6) return ibs_hit_in(PERF_MEM_LVLNUM_PMEM, is_remote);
    if (source == 8) return ibs_hit_in(cxl, is_remote);
  } else if (source == 2 || source == 4) {
    return ibs_hit_in(PERF_MEM_LVLNUM_ANY_CACHE, source == 4);
  }
  return {};
}

u64 ibs_level(const IbsStatus& status) {
  if (status.says(14)) return PERF_MEM_S(LVL, HIT) | PERF_MEM_S(LVL, UNC);  // DcUcMemAcc
  if (!status.missed_l1()) return ibs_hit_in(PERF_MEM_LVLNUM_L1);
  // With DcMissNoMabAlloc or SwPf the rest is not valid on some Zen 3 (erratum 1293), and the
  // registers do not tell those from Zen 2.
  const bool hit_miss_buffer = status.says(16);
  const bool is_valid = status.has_zen4_sources || !(hit_miss_buffer || status.says(21));
  if (is_valid && !status.says(20)) return ibs_hit_in(PERF_MEM_LVLNUM_L2);  // L2Miss
  if (const auto level = is_valid && status.is_load() ? ibs_level_beyond_l2(status) : std::nullopt)
    return *level;
  return hit_miss_buffer ? ibs_hit_in(PERF_MEM_LVLNUM_LFB) : PERF_MEM_S(LVL, NA);
}

u64 ibs_translation(const IbsStatus& status) {
  if (!status.has_address()) return PERF_MEM_S(TLB, NA);
  if (!status.says(2)) return PERF_MEM_S(TLB, L1) | PERF_MEM_S(TLB, HIT);  // DcL1TlbMiss
  return PERF_MEM_S(TLB, L2) | (status.says(3) ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT));
}

}  // namespace

std::optional<IbsAccess> access_in_ibs_registers(Bytes raw) {
  using Registers = std::array<u64, ibs_register_count>;
  if (raw.size() < sizeof(u32) + sizeof(Registers)) return {};
  ByteReader in(raw);
  const bool has_zen4_sources = (in.read<u32>() >> 11 & 1) != 0;
  const auto registers = in.read<Registers>();
  const IbsStatus status{has_zen4_sources, registers[ibs_data2], registers[ibs_data3]};
  if (!status.is_load() && !status.is_store()) return {};
  return IbsAccess{
      .data_src =
          (status.is_load() ? PERF_MEM_S(OP, LOAD) : PERF_MEM_S(OP, STORE)) | ibs_level(status) |
          ibs_translation(status) | PERF_MEM_S(SNOOP, NA) |
          (status.says(15) ? PERF_MEM_S(LOCK, LOCKED) : PERF_MEM_S(LOCK, NA)),  // DcLockedOp
      .address = status.has_address() ? registers[ibs_linear_address] : 0,
      .physical_address = status.says(18) ? registers[ibs_physical_address] : 0,  // DcPhyAddrValid
      .latency = status.is_load() && status.missed_l1() ? status.data3 >> 32 & 0xffff : 0};
}

}  // namespace addrtop::perf
