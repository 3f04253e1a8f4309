#pragma once

#include "bpf/data_source.h"
#include "model/sample.h"

namespace addrtop {

// Working out a level takes several branches that no CPU predicts, and a run has few data sources.
class DataSourceCache {
 public:
  // Sets the level and the op from `data_src`.
  void decode(Sample& sample) {
    Entry& entry = entries_[at_mix(0, sample.data_src) % entries_.size()];
    if (entry.data_src != sample.data_src || !entry.is_used) {
      at_set_data_src(&sample, sample.data_src);
      entry = {sample.data_src, sample.level, sample.op, true};
    }
    sample.level = entry.level;
    sample.op = entry.op;
  }

 private:
  struct Entry {
    u64 data_src = 0;
    u8 level = 0;
    u8 op = 0;
    bool is_used = false;
  };

  std::array<Entry, 256> entries_{};
};

}  // namespace addrtop
