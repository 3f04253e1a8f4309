#include "model/grouping.h"

#include <bit>

#include <algorithm>
#include <numeric>

namespace addrtop {

bool Grouping::needs_names() const { return std::ranges::any_of(keys, is_named); }

bool Grouping::is_per_process() const { return std::ranges::any_of(keys, is_address); }

u64 Grouping::granule(Field field) const {
  switch (field) {
    case Field::addr:
    case Field::object:
    case Field::field: return 1;
    case Field::line: return line_size;
    case Field::page:
    case Field::mapping: return page_key_size;
    case Field::bucket: return bucket_size;
    default: return 0;
  }
}

// A power of two, since the table masks addresses; 0 without an address key.
u64 Grouping::finest_granule() const {
  u64 common = 0;
  for (const Field key : keys) common = std::gcd(common, granule(key));
  return common & -common;
}

at_grouping Grouping::table_settings(u32 slots) const {
  const bool by_thread_name = has(Field::comm) || has(Field::thread);
  u32 flags = AT_HAS_TIME | AT_HAS_LATENCY | AT_HAS_PERIOD;
  if (finest_granule() != 0) flags |= AT_HAS_ADDR;
  if (has(Field::ip) || std::ranges::any_of(keys, names_code)) flags |= AT_HAS_IP | AT_IN_KERNEL;
  if (has(Field::pid) || is_per_process() || needs_names()) flags |= AT_HAS_PID;
  if (has(Field::tid) || has(Field::region) || by_thread_name) flags |= AT_HAS_TID;
  if (has(Field::cpu)) flags |= AT_HAS_CPU;
  if (has(Field::cgroup)) flags |= AT_HAS_CGROUP;
  return {.addr_mask = -finest_granule(),
          .interval = interval,
          .set_mask = slots / AT_WAYS - 1,
          .flag_mask = static_cast<u16>(flags),
          .by_op = has(Field::op),
          .by_fault = has(Field::fault),
          .by_page_size = has(Field::pagesize),
          .by_identity = needs_names(),
          .addr_shift = static_cast<u8>(std::countr_zero(finest_granule()) % 64)};
}

bool Grouping::can_answer(Field field, const Grouping& asked) const {
  const u32 kept = table_settings(AT_WAYS).flag_mask;
  const u64 finest = finest_granule();
  const bool address_is_kept = finest != 0 && asked.granule(field) % finest == 0;
  switch (field) {
    case Field::addr:
    case Field::line:
    case Field::page:
    case Field::bucket: return address_is_kept;

    case Field::comm:
    case Field::thread: return has(Field::comm) || has(Field::thread);
    case Field::pid: return (kept & AT_HAS_PID) != 0;
    case Field::tid: return (kept & AT_HAS_TID) != 0;
    // Rows keep the address, and a new one starts when that passes to something else.
    case Field::mapping: return std::ranges::any_of(keys, names_data);
    case Field::object:
    case Field::field: return has(Field::object) || has(Field::field);
    case Field::function:
    case Field::srcline: return has(Field::function) || has(Field::srcline);
    case Field::ip:
    case Field::kernel: return (kept & AT_HAS_IP) != 0;
    case Field::level:
    case Field::recovery: return true;
    case Field::time: return asked.interval % interval == 0;
    default: return has(field);
  }
}

}  // namespace addrtop
