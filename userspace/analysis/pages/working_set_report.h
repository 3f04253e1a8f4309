#pragma once

#include <array>

#include "analysis/pages/footprint.h"
#include "analysis/tally.h"

// The part of a report that is about pages: how many are in use, and what they cost.
namespace addrtop {

// The shares of a process's accesses for which a report gives the memory that takes them.
inline constexpr std::array working_set_shares{0.5, 0.9, 0.99};

struct WorkingSet {
  struct Point {
    u64 bytes;
    double share;  // of the accesses that the hottest `bytes` take
  };

  u32 pid = 0;
  std::string_view name{};
  std::string_view input{};  // empty if there is only one
  Tally tally{};
  double share = 0;
  u64 addressed = 0;  // the samples on the process's own memory
  bool lacks_most_addresses = false;
  // The next three are empty then, and with too few samples.
  std::optional<Footprint> footprint{};
  std::vector<ByteEstimate> sizes{};  // for each of `working_set_shares`
  std::vector<Point> curve{};
  std::optional<u64> resident{};                // the most that was seen
  std::optional<double> share_on_huge_pages{};  // of the samples whose page size is known
};

// What decides how memory can get huge pages.
enum class Backing { heap, variable, stack, shared, file };
// Node and Go have their own heaps, and no way to ask for huge pages.
enum class Allocator { unknown, glibc, python, jemalloc, java, node_or_go };

// Memory on small pages whose accesses jump about over more than a TLB covers.
struct ScatteredMemory {
  std::string_view process;
  std::string_view object;
  Backing backing = Backing::heap;
  Allocator allocator = Allocator::unknown;
  bool refuses_huge_pages = false;
  u64 footprint = 0;
  double share = 0;  // of the accesses beyond the TLB's reach
};

// The page faults of the processes that have one name.
struct FaultCost {
  enum class Evidence { kernel_samples, latencies, counts };

  std::string_view process;
  Evidence evidence = Evidence::counts;
  std::string_view function{};  // in which most of them happen
  std::string_view object{};    // on which most of them happen
  Allocator allocator = Allocator::unknown;
  double share_of_cpu_time = 0;
  bool faults_again = false;  // far more memory was faulted in than was ever resident
  double share = 0;
};

struct WorkingSetReport {
  // The hottest first. Nothing if the report only wants advice.
  std::optional<std::vector<WorkingSet>> processes;
  std::vector<ScatteredMemory> scattered;
  std::vector<FaultCost> fault_costs;
};

}  // namespace addrtop
