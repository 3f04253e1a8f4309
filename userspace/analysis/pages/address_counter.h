#pragma once

#include "analysis/key_index.h"
#include "analysis/pages/footprint.h"
#include "model/process_table.h"

namespace addrtop {

// A byte of memory, which is the same for all processes that share it.
struct MemorySpot {
  u64 space;
  u64 offset;
};

// `sample` has an address. `processes` may be null, and then no memory counts as shared.
MemorySpot memory_spot_of(const Sample& sample, const ProcessTable* processes, u32 run);

// Counts the samples on each cache line or page, within each of the caller's groups. Past a limit,
// the largest groups keep their hottest pages, and of the others a part that a hash chooses.
class AddressCounter {
 public:
  static constexpr u32 no_group = ~u32{0};

  // `unit` is a power of two, up to a page. With `processes`, which must be kept at the time of
  // each batch, memory that processes share counts once.
  AddressCounter(u64 unit, std::size_t most_entries, const ProcessTable* processes)
      : unit_(unit), most_entries_(most_entries), processes_(processes) {}

  // Begins a run; `run` tells apart the processes of different files.
  void begin(const RunInfo& info, u32 run);
  // Samples without an address or a group are left out.
  void add(SampleBatch batch, std::span<const u32> groups);

  [[nodiscard]] std::size_t size() const { return index_.size(); }

  // An entry without samples is a part of a huge page that one fault has brought in.
  [[nodiscard]] std::vector<std::vector<AddressCount>> counts_of(std::span<const u32> groups) const;

 private:
  using Key = std::array<u64, 3>;  // group, space and address

  [[nodiscard]] Key key_of(u32 group, const Sample& sample) const;
  // Nothing if the key's page is not counted.
  [[nodiscard]] std::optional<u32> thinning_of(std::span<const u64> key) const;
  void add_rest_of_page(Key key, u32 page_shift);
  void make_room();
  void thin_out(const std::vector<bool>& is_chosen);

  u64 unit_;
  std::size_t most_entries_;
  const ProcessTable* processes_;
  u32 run_ = 0;
  bool counts_faults_ = false;
  KeyIndex index_{3};
  std::vector<u64> samples_;
  std::vector<u8> thinning_;  // by group; empty until the limit is reached
  KeyIndex hot_pages_{3};
  std::vector<u8> hot_thinning_;  // what the page's group had when the page was found hot
};

}  // namespace addrtop
