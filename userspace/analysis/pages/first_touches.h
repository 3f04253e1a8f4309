#pragma once

#include "analysis/pages/fault_sites.h"
#include "analysis/pages/numa_report.h"

namespace addrtop {

// Finds who touched memory first. It goes by the names of processes and objects, so that a
// recording of faults can explain another run of the same program.
class FirstTouches {
 public:
  // `table` must be kept at the time of each sample.
  explicit FirstTouches(const ProcessTable& table) : table_(table), sites_(table) {}

  void add_fault(const Sample& sample, u64 cpu_node, std::optional<u64> memory_node);
  void add_kernel_time(const Sample& sample, u64 cpu_node);

  // Gives each object the first touch of its part on the node that has most of its samples.
  void explain(std::span<NumaRow> objects, SortBy sort) const;

 private:
  [[nodiscard]] u64 process_name_of(const Sample& sample) const;
  [[nodiscard]] std::string_view text(u64 name) const;

  const ProcessTable& table_;
  // By process name, object, memory's node, thread name, function and CPU's node.
  KeyIndex fault_index_{6};
  std::vector<u64> fault_weights_;
  KeyIndex site_groups_{2};  // process name and CPU's node
  FaultSites sites_;
};

}  // namespace addrtop
