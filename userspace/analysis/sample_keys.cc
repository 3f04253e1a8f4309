#include "analysis/sample_keys.h"

#include <bit>

namespace addrtop {

Fields implied_keys(const Fields& keys) {
  Fields implied;
  if (std::ranges::any_of(keys, is_address) && !contains(keys, Field::pid))
    implied.push_back(Field::pid);
  if (contains(keys, Field::thread) && !contains(keys, Field::tid)) implied.push_back(Field::tid);
  return implied;
}

void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys, u64 tag) {
  if (samples.empty()) return;
  const std::size_t width = columns.size() + 1;
  for (std::size_t i = 0; i < samples.size(); ++i) keys[i * width + columns.size()] = tag;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    u64* const values = &keys[column];
    u64* const masks = &keys[columns.size()];
    const u64 absent = u64{1} << column;
    const auto flagged = [=](auto member, at_sample_flag flag, u64 mask) {
      for (std::size_t i = 0; i < samples.size(); ++i) {
        const bool is_present = has(*samples[i], flag);
        values[i * width] = is_present ? samples[i]->*member & mask : 0;
        if (!is_present) masks[i * width] |= absent;
      }
    };
    // The keys of large reports do without a call for each sample.
    const Field field = columns[column];
    const u64 granule = is_address(field) ? context.sizes.granule(field) : 0;
    if (field == Field::pid) {
      flagged(&Sample::pid, AT_HAS_PID, ~u64{0});
    } else if (std::has_single_bit(granule)) {
      flagged(&Sample::addr, AT_HAS_ADDR, -granule);
    } else {
      const auto read = info_of(field).value;
      for (std::size_t i = 0; i < samples.size(); ++i) {
        const std::optional<u64> value = read(*samples[i], context);
        values[i * width] = value.value_or(0);
        if (!value) masks[i * width] |= absent;
      }
    }
  }
}

}  // namespace addrtop
