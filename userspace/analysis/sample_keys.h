#pragma once

#include "analysis/field_value.h"

namespace addrtop {

// The keys that rows have besides `keys`: an address implies its pid, and a thread its tid.
Fields implied_keys(const Fields& keys);

// Whether a row drops the pid that its addresses imply, since the kernel's are the same in every
// process. An argument is empty where the row has no such address.
inline bool is_kernels_row(std::optional<bool> data_in_kernel, std::optional<bool> code_in_kernel) {
  return (data_in_kernel.has_value() || code_in_kernel.has_value()) &&
         data_in_kernel.value_or(true) && code_in_kernel.value_or(true);
}

// Writes each sample's key: each column's value_of(), then a word that starts out as `tag` and has
// a bit for each absent value.
void write_keys(std::span<const Field> columns, SampleBatch samples, const FieldContext& context,
                std::span<u64> keys, u64 tag = 0);

}  // namespace addrtop
