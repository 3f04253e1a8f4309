#pragma once

#include "bpf/data_source.h"
#include "model/sample.h"

namespace addrtop {

// A hash for a small table. Only the top bits of a product depend on all of the value.
constexpr u64 top_bits_of_hash(u64 value, unsigned bits) {
  return value * AT_GOLDEN_RATIO >> (64 - bits);
}

// Remembers decoded data sources: a run has few, and each takes branches that no CPU predicts.
class DataSourceCache {
 public:
  // Sets the level and the op from `data_src`.
  void decode(Sample& sample) {
    Entry& entry = entries_[top_bits_of_hash(sample.data_src, index_bits)];
    if (entry.data_src != sample.data_src) {
      entry = {sample.data_src, static_cast<u8>(at_level_of(sample.data_src)),
               static_cast<u8>(at_op_of(sample.data_src))};
    }
    sample.level = entry.level;
    sample.op = entry.op;
  }

 private:
  static constexpr unsigned index_bits = 10;

  // An unused entry is right too: an empty data source tells neither.
  struct Entry {
    u64 data_src = 0;
    u8 level = 0;
    u8 op = 0;
  };

  std::array<Entry, 1U << index_bits> entries_{};
};

}  // namespace addrtop
