#include "analysis/pages/fault_cost_finder.h"

#include <map>

#include "analysis/field_value.h"
#include "analysis/pages/allocator.h"

namespace addrtop {
namespace {

using FaultEvidence = FaultCost::Evidence;

// The price of a fault that was only counted, with the clearing of its page.
constexpr double usual_fault_ns = 1000;
// Every program faults its code and its first data in, and cannot help it.
constexpr double least_fault_ns_of_process = 50e6;
constexpr double least_share_of_cpu_time = 0.05;
// By this many samples a process has loaded its libraries.
constexpr u64 samples_before_allocator = 10;

}  // namespace

FaultCostFinder::FaultCostFinder(const ProcessTable& table, const RunInfo& info)
    : table_(table),
      measure_(source_of(info).measure),
      has_fault_latencies_(measure_ == Measure::faults && info.latency_unit == LatencyUnit::ns),
      page_size_(std::max(info.host.page_size, page_key_size)),
      sites_(table) {}

void FaultCostFinder::add(const Sample& sample, u32 number, StudiedProcess& process) {
  if (number >= allocators_.size()) allocators_.resize(number + 1);
  // The faults of a start come before the libraries, so the question is put again as they double.
  const u64 samples = process.tally.samples;
  if (samples >= samples_before_allocator &&
      (!allocators_[number] || (samples & (samples - 1)) == 0))
    allocators_[number] = allocator_of(sample.pid, table_);
  if (has_fault_latencies_) add_fault(sample, number, process);
  if (measure_ == Measure::time && FaultSites::can_take(sample)) sites_.add(number, sample);
}

void FaultCostFinder::add_fault(const Sample& sample, u32 number, StudiedProcess& process) {
  const bool is_on_huge_page = sample.page_shift >= 64 || u64{1} << sample.page_shift > page_size_;
  if (sample.level != AT_LEVEL_MINOR_FAULT || sample.fault == AT_FAULT_COW || is_on_huge_page)
    return;
  process.fault_ns += Tally::of(sample).weighted_latency;
  const auto function = table_.name(Field::function, sample);
  const auto object = table_.name(Field::object, sample);
  const std::array<u64, 3> key{number, function.value_or(~0U), object.value_or(~0U)};
  const std::size_t index = place_index_.index_of(key.data());
  if (index == places_.size()) {
    places_.push_back({number, function ? table_.names().text(*function) : "",
                       object ? table_.names().text(*object) : ""});
  }
  places_[index].tally.add(sample);
}

FaultEvidence FaultCostFinder::evidence() const {
  if (has_fault_latencies_) return FaultEvidence::latencies;
  return sites_.can_tell() ? FaultEvidence::kernel_samples : FaultEvidence::counts;
}

void FaultCostFinder::begin_run() {
  add_places_to(of_earlier_runs_);
  sites_.forget_sites();
  place_index_ = KeyIndex(3);
  places_.clear();
}

void FaultCostFinder::add_places_to(std::vector<Faults>& by_process) const {
  const auto add_place = [&](const Place& place) {
    if (place.process >= by_process.size()) by_process.resize(place.process + 1);
    Faults& faults = by_process[place.process];
    faults.all += place.tally;
    if (place.tally.weight > faults.hottest.tally.weight) faults.hottest = place;
  };
  for (const Place& place : places_) add_place(place);
  for (const FaultSites::Site& site : sites_.sites())
    add_place({site.group, site.function, {}, site.tally});
}

FaultCostFinder::Estimate FaultCostFinder::estimate(const StudiedProcess& process,
                                                    const Tally& faults, SortBy sort) const {
  if (evidence() == FaultEvidence::kernel_samples) {
    return {static_cast<double>(faults.weight), static_cast<double>(process.tally.weight),
            faults.measure(sort)};
  }
  const auto used = process.used();
  if (!used) return {};
  const auto cpu_ns = static_cast<double>(used->usage.cpu_ns);
  // A fault's latency also holds any time in which its thread did not run.
  if (evidence() == FaultEvidence::latencies)
    return {std::min(used->fault_ns, cpu_ns), cpu_ns, faults.measure(sort)};
  const double fault_ns =
      std::min(usual_fault_ns * static_cast<double>(used->usage.minor_faults), cpu_ns);
  return {fault_ns, cpu_ns, process.tally.measure(sort) * fault_ns / cpu_ns};
}

std::vector<FaultCost> FaultCostFinder::findings(std::span<const StudiedProcess> processes,
                                                 SortBy sort, double whole) const {
  struct Sum {
    FaultCost cost{};
    double fault_ns = 0;
    double cpu_ns = 0;
    double most_fault_ns = 0;  // of one process
    u64 hottest_weight = 0;    // of one place
  };
  std::map<std::string_view, Sum> by_name;
  std::vector<Faults> faults = of_earlier_runs_;
  faults.resize(processes.size());
  add_places_to(faults);
  for (std::size_t number = 0; number < processes.size(); ++number) {
    const StudiedProcess& process = processes[number];
    const Estimate own = estimate(process, faults[number].all, sort);
    Sum& sum = by_name[process.name];
    if (const Place& place = faults[number].hottest; place.tally.weight > sum.hottest_weight) {
      sum.hottest_weight = place.tally.weight;
      sum.cost.function = place.function;
      sum.cost.object = place.object;
    }
    sum.cpu_ns += own.cpu_ns;
    if (own.fault_ns < least_fault_ns_of_process) continue;
    sum.fault_ns += own.fault_ns;
    sum.cost.share += share_of(own.measure, whole);
    if (own.fault_ns <= sum.most_fault_ns) continue;
    sum.most_fault_ns = own.fault_ns;
    sum.cost.allocator = allocators_[number].value_or(Allocator::unknown);
    const auto used = process.used();
    sum.cost.faults_again =
        used && used->usage.minor_faults / 3 > process.peak_resident.value_or(0) / page_size_;
  }
  std::vector<FaultCost> costs;
  for (auto& [name, sum] : by_name) {
    sum.cost.process = name;
    sum.cost.evidence = evidence();
    sum.cost.share_of_cpu_time = share_of(sum.fault_ns, sum.cpu_ns);
    if (sum.cost.share_of_cpu_time >= least_share_of_cpu_time) costs.push_back(sum.cost);
  }
  return costs;
}

}  // namespace addrtop
