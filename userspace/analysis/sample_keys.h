#pragma once

#include "analysis/field_value.h"

namespace addrtop {

// For each sample: each column's value_of(), then a word with a bit for each that is absent.
// That word starts out as `tag`.
void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys, u64 tag = 0);

}  // namespace addrtop
