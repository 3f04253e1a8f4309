#include "model/grouping.h"

#include <bit>

#include <algorithm>
#include <numeric>

#include "model/field_table.h"

namespace addrtop {
namespace {

u32 needs_of(const Fields& keys) {
  u32 needs = 0;
  for (const Field key : keys) needs |= info_of(key).needs;
  return needs;
}

}  // namespace

bool Grouping::needs_names() const { return std::ranges::any_of(keys, is_named); }

bool Grouping::needs_types() const { return std::ranges::any_of(keys, names_access); }

bool Grouping::is_per_process() const { return std::ranges::any_of(keys, is_address); }

bool Grouping::fixes_page() const {
  return std::ranges::any_of(
      keys, [this](Field key) { return is_data_address(key) && granule(key) <= page_key_size; });
}

u64 Grouping::granule(Field field) const {
  const auto of_field = info_of(field).granule;
  return of_field != nullptr ? of_field(*this) : 0;
}

// The granule is a power of two, since the table masks addresses; it is 0 without an address key.
u64 Grouping::finest_granule() const {
  u64 common = 0;
  for (const Field key : keys) common = std::gcd(common, granule(key));
  return common & -common;
}

at_grouping Grouping::table_settings(u32 slots) const {
  const u32 needs = needs_of(keys) | AT_HAS_TIME | AT_HAS_LATENCY | AT_HAS_PERIOD;
  return {.addr_mask = -finest_granule(),
          .interval = interval,
          .set_mask = slots / AT_WAYS - 1,
          .flag_mask = static_cast<u16>(needs),
          // Of a few timer samples, only the operation tells that their ip is an access.
          .by_op = (needs & (need::op | need::access)) != 0,
          .by_fault = (needs & need::fault) != 0,
          .by_page_size = (needs & need::page_size) != 0,
          .by_identity = needs_names(),
          .addr_shift = static_cast<u8>(std::countr_zero(finest_granule()) % 64),
          .hash_shift = static_cast<u8>(std::countl_zero(u64{slots / AT_WAYS - 1} | 1))};
}

bool Grouping::can_answer(Field field, const Grouping& asked) const {
  if (field == Field::time) return asked.interval % interval == 0;
  u32 kept = needs_of(keys) & ~need::whole_sample;
  if ((kept & need::code_symbol) != 0) kept |= need::access;
  if (!has(field) && (info_of(field).needs & ~kept) != 0) return false;
  const u64 wanted = asked.granule(field);
  const u64 finest = finest_granule();
  return wanted == 0 || (finest != 0 && wanted % finest == 0);
}

}  // namespace addrtop
