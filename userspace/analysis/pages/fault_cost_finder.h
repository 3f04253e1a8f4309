#pragma once

#include "analysis/pages/fault_sites.h"
#include "analysis/pages/studied_processes.h"
#include "analysis/pages/working_set_report.h"
#include "sources/source.h"

namespace addrtop {

// Finds the programs that spend much of their CPU time on page faults. It goes by the timer's
// samples in the kernel, by the latencies of sampled faults, or else by the kernel's counts.
class FaultCostFinder {
 public:
  // `table` must be kept at the time of each sample.
  FaultCostFinder(const ProcessTable& table, const RunInfo& info);

  // A job may have thousands of runs, so each one's places are summed up when the next begins.
  void begin_run();
  // `number` is that of `process`.
  void add(const Sample& sample, u32 number, StudiedProcess& process);

  // `whole` is what the shares are of.
  [[nodiscard]] std::vector<FaultCost> findings(std::span<const StudiedProcess> processes,
                                                SortBy sort, double whole) const;

 private:
  struct Place {
    u32 process = 0;
    std::string_view function{};
    std::string_view object{};
    Tally tally{};
  };
  struct Faults {
    Tally all{};
    Place hottest{};
  };
  struct Estimate {
    double fault_ns = 0;
    double cpu_ns = 0;
    double measure = 0;  // the part of the report's whole
  };

  void add_fault(const Sample& sample, u32 number, StudiedProcess& process);
  [[nodiscard]] FaultCost::Evidence evidence() const;
  void add_places_to(std::vector<Faults>& by_process) const;
  [[nodiscard]] Estimate estimate(const StudiedProcess& process, const Tally& faults,
                                  SortBy sort) const;

  const ProcessTable& table_;
  Measure measure_;
  bool has_fault_latencies_;
  u64 page_size_;
  FaultSites sites_;
  KeyIndex place_index_{3};  // process, function and object
  std::vector<Place> places_;
  std::vector<Faults> of_earlier_runs_;               // by process
  std::vector<std::optional<Allocator>> allocators_;  // by process
};

}  // namespace addrtop
