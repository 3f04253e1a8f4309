#include <numeric>

#include "analysis/pages/fault_cost_finder.h"
#include "analysis/pages/scatter_finder.h"
#include "analysis/study.h"
#include "model/error.h"

namespace addrtop {
namespace {

constexpr std::size_t most_working_set_pages = std::size_t{1} << 20;
// A page of HTML draws a curve for each.
constexpr std::size_t most_drawn_working_sets = 12;

bool tells_pages(const RunInfo& info, const Grouping& asked) {
  return !info.aggregated || info.aggregated->can_answer(Field::page, asked);
}

// Two points for each doubling, up to the footprint.
std::vector<WorkingSet::Point> curve_of(const AccessSpread& spread) {
  const u64 end = spread.footprint()->pages.bytes;
  std::vector<WorkingSet::Point> curve;
  for (u64 power = page_key_size; power < end; power *= 2) {
    curve.push_back({power, spread.share_within(power)});
    const u64 between = power + power / 2;
    if (power > page_key_size && between < end)
      curve.push_back({between, spread.share_within(between)});
  }
  curve.push_back({end, spread.share_within(end)});
  return curve;
}

class WorkingSetStudy final : public Study {
 public:
  explicit WorkingSetStudy(const StudyContext& context)
      : top_(context.request.has_pictures ? most_drawn_working_sets : context.request.top),
        grouping_(context.request.grouping),
        processes_(context.processes),
        scatter_(context.processes),
        fault_costs_(context.processes, context.info) {
    // The ranking has a footprint for each row, so its report does without the curves.
    if (context.request.has_pictures || !context.request.wants_advice())
      pages_.emplace(page_key_size, most_working_set_pages, nullptr);
  }

  void begin(const RunInfo& info, u32 run, std::string_view input) override {
    has_inputs_ = has_inputs_ || run != 0;
    tells_pages_ = tells_pages_ && tells_pages(info, grouping_);
    small_page_ = std::max(info.host.page_size, page_key_size);
    processes_.begin(run, input);
    scatter_.begin(info, run);
    fault_costs_.begin_run();
    if (pages_) pages_->begin(info, run);
  }

  void on_samples(SampleBatch batch) override {
    numbers_.resize(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const u32 number = numbers_[i] = processes_.add(*batch[i]);
      fault_costs_.add(*batch[i], number, processes_[number]);
    }
    scatter_.add(batch, numbers_);
    if (pages_) count_pages(batch);
  }

  void on_process_event(const ProcessEvent& event) override { processes_.follow(event); }
  void add_to(Report& report) const override;

 private:
  // Counts of a process's samples on its own memory.
  struct OwnSamples {
    u64 all = 0;
    u64 with_page_size = 0;
    u64 on_huge_pages = 0;
    u64 without_address = 0;  // of its accesses in user mode
  };

  void count_pages(SampleBatch batch) {
    own_.resize(processes_.all().size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Sample& sample = *batch[i];
      if (sample.op != 0 && !has(sample, AT_HAS_ADDR) && !has(sample, AT_IN_KERNEL))
        own_[numbers_[i]].without_address += count_of(sample);
      if (!has(sample, AT_HAS_ADDR) || !has(sample, AT_HAS_PID) || is_kernel_address(sample.addr)) {
        numbers_[i] = AddressCounter::no_group;
        continue;
      }
      OwnSamples& own = own_[numbers_[i]];
      own.all += count_of(sample);
      if (sample.page_shift == 0 || sample.page_shift >= 64) continue;
      own.with_page_size += count_of(sample);
      if (u64{1} << sample.page_shift > small_page_) own.on_huge_pages += count_of(sample);
    }
    pages_->add(batch, numbers_);
  }

  [[nodiscard]] std::vector<u32> hottest_processes(SortBy sort) const;
  [[nodiscard]] std::vector<WorkingSet> working_sets(std::span<const u32> numbers,
                                                     const Report& report) const;

  std::size_t top_;
  Grouping grouping_;
  bool has_inputs_ = false;
  bool tells_pages_ = true;
  u64 small_page_ = page_key_size;
  StudiedProcesses processes_;
  ScatterFinder scatter_;
  FaultCostFinder fault_costs_;
  std::optional<AddressCounter> pages_;
  std::vector<OwnSamples> own_;  // by process
  std::vector<u32> numbers_;     // of the process of each sample in the batch
};

// Without those that have no sample on their own memory, such as the kernel's threads.
std::vector<u32> WorkingSetStudy::hottest_processes(SortBy sort) const {
  std::vector<u32> numbers(own_.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::erase_if(numbers, [this](u32 number) { return own_[number].all == 0; });
  std::ranges::stable_sort(numbers, std::greater(), [&](u32 number) {
    return processes_.all()[number].tally.measure(sort);
  });
  return numbers;
}

std::vector<WorkingSet> WorkingSetStudy::working_sets(std::span<const u32> numbers,
                                                      const Report& report) const {
  const bool are_faults = source_of(report.info).measure == Measure::faults;
  std::vector<std::vector<AddressCount>> counts = pages_->counts_of(numbers);
  std::vector<WorkingSet> sets;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const StudiedProcess& process = processes_.all()[numbers[i]];
    const OwnSamples& own = own_[numbers[i]];
    WorkingSet& set = sets.emplace_back(WorkingSet{
        .pid = process.pid,
        .name = process.name,
        .input = has_inputs_ ? process.input : "",
        .tally = process.tally,
        .share = share_of(process.tally.measure(report.sort), report.whole.measure(report.sort)),
        .addressed = own.all,
        .lacks_most_addresses = own.without_address > own.all,
        .resident = process.peak_resident});
    if (own.with_page_size != 0) {
      set.share_on_huge_pages =
          static_cast<double>(own.on_huge_pages) / static_cast<double>(own.with_page_size);
    }
    if (set.lacks_most_addresses) continue;
    const bool is_census = are_faults && process.tally.weight == process.tally.samples;
    const AccessSpread spread(std::move(counts[i]), {page_key_size, is_census});
    set.footprint = spread.footprint();
    if (!set.footprint) continue;
    const ByteEstimate& whole = set.footprint->pages;
    for (const double share : working_set_shares) {
      const ByteEstimate part = spread.memory_for(share);
      set.sizes.push_back({std::min(part.bytes, whole.bytes), std::min(part.low, whole.low),
                           std::min(part.high, whole.high)});
    }
    set.curve = curve_of(spread);
  }
  return sets;
}

void WorkingSetStudy::add_to(Report& report) const {
  const bool is_subject = report.subject == ReportRequest::Subject::working_set;
  if (is_subject && !tells_pages_) {
    throw usage_error("--working-set needs the pages of the samples, and these counts lack them",
                      "record again without --by, or with --by page");
  }
  const double whole = report.whole.measure(report.sort);
  WorkingSetReport part{{},
                        scatter_.findings(processes_.all(), report.sort, whole),
                        fault_costs_.findings(processes_.all(), report.sort, whole)};
  if (pages_ && tells_pages_) {
    std::vector<u32> numbers = hottest_processes(report.sort);
    if (is_subject) report.row_count = numbers.size();
    keep_first(numbers, top_);
    part.processes = working_sets(numbers, report);
  }
  report.working_set = std::make_shared<WorkingSetReport>(std::move(part));
}

}  // namespace

std::unique_ptr<Study> study_working_set(const StudyContext& context) {
  const ReportRequest& request = context.request;
  if (request.subject != ReportRequest::Subject::working_set && !request.wants_advice())
    return nullptr;
  return std::make_unique<WorkingSetStudy>(context);
}

}  // namespace addrtop
