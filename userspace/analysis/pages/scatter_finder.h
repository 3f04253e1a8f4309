#pragma once

#include "analysis/pages/address_counter.h"
#include "analysis/pages/studied_processes.h"
#include "analysis/pages/sweep_detector.h"
#include "analysis/pages/working_set_report.h"

namespace addrtop {

// Finds the memory that huge pages would make quicker to reach.
class ScatterFinder {
 public:
  // `table` must be kept at the time of each batch.
  explicit ScatterFinder(const ProcessTable& table);

  void begin(const RunInfo& info, u32 run);
  // `processes` has the number of each sample's process.
  void add(SampleBatch batch, std::span<const u32> processes);

  // `whole` is what the shares are of. Processes of one name are taken together.
  [[nodiscard]] std::vector<ScatteredMemory> findings(std::span<const StudiedProcess> processes,
                                                      SortBy sort, double whole) const;

 private:
  // The scattered accesses of one process to the small pages of the mappings that have one name.
  struct Area {
    Backing backing = Backing::heap;
    std::optional<Allocator> allocator{};
    u64 page_size = 0;
    Tally tally{};
    u64 named = 0;  // how many of the samples were asked for their object
  };

  // What is kept of an area that is too large for the TLB.
  struct WideArea {
    u32 process;
    ScatteredMemory memory;  // its share is that of the area's samples beyond the TLB's reach
    Tally tally;
  };

  [[nodiscard]] std::vector<WideArea> wide_areas() const;
  u32 add_to_area(const Sample& sample, u32 process);
  [[nodiscard]] Backing backing_of(const Sample& sample, std::string_view mapping_name) const;
  [[nodiscard]] std::string_view object_of(u32 area) const;

  const ProcessTable& table_;
  bool tells_accesses_ = false;
  u64 small_page_ = page_key_size;
  SweepDetector sweeps_;
  std::vector<WideArea> of_earlier_runs_;
  // The rest is of the present run alone.
  Tally whole_;
  KeyIndex area_index_{2};  // process and mapping name
  std::vector<Area> areas_;
  KeyIndex object_index_{2};  // area and object
  std::vector<u64> object_samples_;
  AddressCounter pages_;
  std::vector<u32> batch_areas_;
};

}  // namespace addrtop
