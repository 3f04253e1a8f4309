#include "analysis/sample_keys.h"

#include <bit>

namespace addrtop {

void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys) {
  const std::size_t width = columns.size() + 1;
  for (std::size_t i = 0; i < samples.size(); ++i) keys[i * width + columns.size()] = 0;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const auto fill = [&](auto read) {
      u64* key = keys.data();
      for (const Sample* sample : samples) {
        const std::optional<u64> value = read(*sample);
        key[column] = value.value_or(0);
        key[columns.size()] |= u64{!value} << column;
        key += width;
      }
    };
    const auto flagged = [&](auto member, at_sample_flag flag, u64 mask) {
      fill([=](const Sample& sample) {
        return has(sample, flag) ? std::optional<u64>(sample.*member & mask) : std::nullopt;
      });
    };
    // The keys of large reports do without a call for each sample.
    const Field field = columns[column];
    const u64 granule = is_address(field) ? context.sizes.granule(field) : 0;
    if (field == Field::pid) {
      flagged(&Sample::pid, AT_HAS_PID, ~u64{0});
    } else if (std::has_single_bit(granule)) {
      flagged(&Sample::addr, AT_HAS_ADDR, -granule);
    } else {
      fill([&](const Sample& sample) { return value_of(field, sample, context); });
    }
  }
}

}  // namespace addrtop
