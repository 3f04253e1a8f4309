#include "analysis/ranking.h"

#include <bit>
#include <numeric>

#include "analysis/field_value.h"
#include "model/vocabulary.h"

namespace addrtop {
namespace {

// Each step passes over so many samples, and asks for the memory that the next will need.
constexpr std::size_t ranking_block = LatencyCounts::Batch::capacity;
// Asking for a whole block's groups at once is more than a CPU will fetch.
constexpr std::size_t groups_ahead = 16;
constexpr std::size_t fault_codes = 8;
constexpr std::size_t instructions_of_row = 5;

// Rows with details say how many lines they have, which is exact up to the first limit. Other
// rankings are quicker with counts that stay in a cache.
constexpr std::size_t most_detailed_lines = std::size_t{1} << 20;
constexpr std::size_t most_counted_lines = std::size_t{1} << 16;
// No two ranks have a line in common, so past this many those of the finished ranks are summed up.
constexpr std::size_t most_lines_between_ranks = most_counted_lines / 2;

// The largest power of two that is no more than a cache line, and no more than a page.
u64 counted_unit(const Grouping& grouping) {
  return std::bit_floor(std::min(grouping.line_size, page_key_size));
}

Fields columns_for(const Grouping& grouping) {
  Fields columns = implied_keys(grouping.keys);
  columns.insert(columns.end(), grouping.keys.begin(), grouping.keys.end());
  return columns;
}

}  // namespace

Ranking::Ranking(Grouping grouping, const ProcessTable& processes)
    : grouping_(std::move(grouping)),
      processes_(processes),
      columns_(columns_for(grouping_)),
      pid_is_implied_(contains(implied_keys(grouping_.keys), Field::pid)),
      by_data_address_(std::ranges::any_of(grouping_.keys, is_data_address)),
      by_ip_(grouping_.has(Field::ip)),
      is_per_run_(std::ranges::any_of(grouping_.keys, is_local_to_run)),
      has_details_(grouping_.has_details()),
      has_footprints_(!grouping_.keys.empty() && !grouping_.fixes_page()),
      groups_(columns_.size() + 1),
      instructions_(&processes),
      lines_(make_line_counter()),
      by_level_(AT_LEVEL_COUNT),
      by_fault_(fault_codes) {}

void Ranking::compare_ranks(SortBy sort) {
  // A row by the rank, a pid or an address is one rank's alone.
  rank_spreads_.emplace(sort, !is_per_run_ && !grouping_.has(Field::rank));
}

void Ranking::begin(const RunInfo& info, u32 run, std::string_view input) {
  nodes_ = info.host.nodes;
  if (rank_spreads_ && rank_ != info.job.rank && lines_.size() > most_lines_between_ranks)
    sum_up_lines();
  rank_ = info.job.rank;
  if (rank_spreads_ && rank_) rank_spreads_->begin(*rank_);
  run_ = run;
  if (run >= inputs_.size()) inputs_.resize(run + 1);
  inputs_[run] = input;
  lines_.begin(info, run);
  if (!info.aggregated) return;
  if (!info.aggregated->can_answer(Field::line, grouping_)) tells_lines_ = false;
  if (!info.aggregated->can_answer(Field::page, grouping_)) tells_pages_ = false;
}

AddressCounter Ranking::make_line_counter() const {
  return {counted_unit(grouping_), has_details_ ? most_detailed_lines : most_counted_lines,
          grouping_.needs_names() ? &processes_ : nullptr};
}

void Ranking::sum_up_lines() {
  std::vector<u32> groups(sums_.size());
  std::iota(groups.begin(), groups.end(), 0);
  std::vector<std::vector<AddressCount>> counts =
      std::exchange(lines_, make_line_counter()).counts_of(groups);
  earlier_reaches_.resize(groups.size());
  for (const u32 group : groups)
    earlier_reaches_[group].add(std::move(counts[group]), counted_unit(grouping_));
}

u32 Ranking::unread_fields() const {
  u32 needs = 0;
  for (const Field column : columns_) needs |= info_of(column).needs;
  if ((needs & need::whole_sample) != 0) return 0;
  return (AT_HAS_IP | AT_HAS_TID | AT_HAS_CPU | AT_HAS_CGROUP) & ~needs;
}

std::unique_ptr<Ranking> Ranking::make_shard() const {
  auto shard = std::make_unique<Ranking>(grouping_, processes_);
  // Room that is not touched costs nothing, while each doubling would fault in fresh pages.
  constexpr std::size_t usual_rows = std::size_t{1} << 15;
  shard->groups_.reserve(usual_rows);
  shard->sums_.reserve(usual_rows);
  shard->latencies_.reserve(usual_rows);
  shard->nodes_ = nodes_;
  shard->rank_ = rank_;
  shard->run_ = run_;
  return shard;
}

void Ranking::add_shard(std::unique_ptr<Ranking> shard) {
  // No other thread works meanwhile, so the fewer rows are the ones to move.
  if (shard->row_count() > row_count()) {
    std::swap(groups_, shard->groups_);
    std::swap(sums_, shard->sums_);
    std::swap(latencies_, shard->latencies_);
  }
  for (u32 theirs = 0; theirs < shard->sums_.size(); ++theirs) {
    const auto ours = static_cast<u32>(groups_.index_of(shard->groups_.key(theirs).data()));
    sums_.resize(groups_.size());
    sums_[ours].tally += shard->sums_[theirs].tally;
    latencies_.add_row(sums_[ours].latencies, ours, shard->latencies_,
                       shard->sums_[theirs].latencies, theirs);
  }
  for (std::size_t level = 0; level < by_level_.size(); ++level)
    by_level_[level] += shard->by_level_[level];
  for (std::size_t fault = 0; fault < by_fault_.size(); ++fault)
    by_fault_[fault] += shard->by_fault_[fault];
  run_start_ = std::min(run_start_, shard->run_start_);
  run_end_ = std::max(run_end_, shard->run_end_);
}

u64 Ranking::sample_count() const {
  u64 samples = 0;
  for (const Distribution& level : by_level_) samples += level.tally().samples;
  return samples;
}

void Ranking::on_end(const Outcome& outcome) {
  outcome_ += outcome;
  first_time_ = std::min(first_time_, run_start_);
  if (run_start_ < run_end_) span_ += run_end_ - run_start_;
  run_start_ = end_of_time;
  run_end_ = 0;
}

void Ranking::take_pid_from_kernels_rows(SampleBatch block) {
  // Few samples have anything of the kernel's.
  std::array<u8, ranking_block> candidates;
  std::size_t count = 0;
  for (std::size_t i = 0; i < block.size(); ++i) {
    candidates[count] = static_cast<u8>(i);
    count += u32{is_kernel_address(block[i]->addr)} | u32{has(*block[i], AT_IN_KERNEL)};
  }
  const std::size_t width = columns_.size() + 1;
  for (const std::size_t i : std::span(candidates).first(count)) {
    const Sample& sample = *block[i];
    std::optional<bool> data_in_kernel;
    std::optional<bool> code_in_kernel;
    if (by_data_address_ && has(sample, AT_HAS_ADDR))
      data_in_kernel = is_kernel_address(sample.addr);
    if (by_ip_ && has(sample, AT_HAS_IP)) code_in_kernel = has(sample, AT_IN_KERNEL);
    if (!is_kernels_row(data_in_kernel, code_in_kernel)) continue;
    block_keys_[i * width] = 0;
    block_keys_[i * width + width - 1] |= 1;
  }
}

void Ranking::on_samples(SampleBatch batch) {
  std::array<u32, ranking_block> room{};
  for (std::size_t start = 0; start < batch.size(); start += ranking_block) {
    const SampleBatch block = batch.subspan(start, std::min(ranking_block, batch.size() - start));
    const std::span groups = std::span(room).first(block.size());
    find_groups(block, groups);
    add_to_sums(block, groups);
    if (rank_spreads_) rank_spreads_->add(block, groups);
    if (has_footprints_ && tells_pages_) lines_.add(block, groups);
    for (std::size_t i = 0; has_details_ && i < block.size(); ++i)
      instructions_.add(groups[i], run_, *block[i]);
  }
}

void Ranking::find_groups(SampleBatch block, std::span<u32> groups) {
  block_keys_.resize(ranking_block * (columns_.size() + 1));
  write_keys(columns_, block, {grouping_, processes_, nodes_, rank_}, block_keys_,
             is_per_run_ ? u64{run_} << 32 : 0);
  if (pid_is_implied_) take_pid_from_kernels_rows(block);
  groups_.index_all(block_keys_.data(), groups);
  sums_.resize(groups_.size());
}

void Ranking::add_to_sums(SampleBatch block, std::span<const u32> groups) {
  u64 earliest = run_start_;
  u64 latest = run_end_;
  LatencyCounts::Batch latencies(latencies_);
  for (const u32 group : groups.first(std::min(groups.size(), groups_ahead)))
    __builtin_prefetch(&sums_[group]);
  for (std::size_t i = 0; i < block.size(); ++i) {
    if (i + groups_ahead < groups.size()) __builtin_prefetch(&sums_[groups[i + groups_ahead]]);
    const Sample& sample = *block[i];
    const Tally part = Tally::of(sample);
    const u32 bucket = at_latency_bucket(sample.latency);
    earliest = std::min(earliest, sample.time);
    latest = std::max(latest, sample.time);
    by_level_[sample.level].add(part, bucket);
    if (sample.fault != 0) by_fault_[sample.fault].add(part, bucket);
    Group& group = sums_[groups[i]];
    group.tally += part;
    if (part.timed != 0) latencies.add(group.latencies, groups[i], bucket, part.timed);
  }
  latencies.finish();
  run_start_ = earliest;
  run_end_ = latest;
}

// Only for a label beside the pid, so it works without the cost of putting samples in order.
void Ranking::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.pid != event.tid) return;
  const u64 process = u64{run_} << 32 | event.pid;
  if (event.kind == Kind::fork) process_names_[process].parent = event.parent_pid;
  if (event.kind != Kind::rename && event.kind != Kind::exec) return;
  ProcessName& known = process_names_[process];
  if (event.time >= known.time) known = {event.time, event.name, known.parent};
}

class Ranking::Builder {
 public:
  Builder(const Ranking& ranking, const RunInfo& info, SortBy sort)
      : ranking_(ranking), info_(info), sort_(sort) {
    for (const Distribution& level : ranking.by_level_) whole_ += level;
  }

  [[nodiscard]] const Distribution& whole() const { return whole_; }

  [[nodiscard]] ReportTable ranked(std::size_t top) const {
    const std::vector<u32> order = best_groups(top);
    ReportTable table{ranking_.columns_, {}};
    table.has_inputs = ranking_.is_per_run_ && ranking_.inputs_.size() > 1;
    const std::optional<RankSpreads>& spreads = ranking_.rank_spreads_;
    table.has_rank_spreads = spreads && spreads->compares_groups();
    table.rows.reserve(order.size());
    for (std::size_t rank = 0; rank < order.size(); ++rank) {
      const Group& group = ranking_.sums_[order[rank]];
      ReportRow& row = table.rows.emplace_back(
          row_for(group.tally, ranking_.latencies_.buckets(group.latencies, order[rank])));
      const std::span<const u64> key = ranking_.groups_.key(order[rank]);
      const u64 run = key.back() >> 32;
      if (table.has_inputs) row.input = ranking_.inputs_[run];
      if (table.has_rank_spreads) row.over_ranks = spreads->of_group(order[rank]);
      for (std::size_t column = 0; column < table.columns.size(); ++column) {
        const auto value =
            (key.back() >> column & 1) != 0 ? std::nullopt : std::optional(key[column]);
        row.cells.push_back(cell(table.columns[column], value));
        if (table.columns[column] == Field::pid && value)
          row.process_name = process_name(run, static_cast<u32>(*value));
      }
    }
    if (ranking_.has_details_) add_details(table, order);
    table.has_footprints = ranking_.has_footprints_;
    if (table.has_footprints && ranking_.tells_pages_) add_footprints(table, order);
    return table;
  }

  // `parts` is indexed by the field's code; those without one go last.
  [[nodiscard]] ReportTable breakdown(Field field, std::span<const Distribution> parts) const {
    ReportTable table{{field}, {}};
    const auto add = [&](const Distribution& part, std::optional<u64> value) {
      if (part.tally().samples == 0) return;
      ReportRow& row = table.rows.emplace_back(row_for(part.tally(), part.buckets()));
      row.cells = {cell(field, value)};
      row.histogram = part.buckets();
    };
    for (unsigned code = 1; code < parts.size(); ++code) add(parts[code], bit(code));
    if (!table.rows.empty()) add(parts[0], {});
    return table;
  }

 private:
  void add_details(ReportTable& table, std::span<const u32> groups) const {
    auto hottest = ranking_.instructions_.hottest(groups, sort_, instructions_of_row);
    table.has_details = true;
    for (std::size_t rank = 0; rank < groups.size(); ++rank) {
      table.rows[rank].code = std::move(hottest[rank].code);
      table.rows[rank].members = std::move(hottest[rank].members);
    }
  }

  void add_footprints(ReportTable& table, std::span<const u32> groups) const {
    // Faults say nothing about cache lines.
    const bool are_faults = source_of(info_).measure == Measure::faults;
    const u64 unit =
        ranking_.tells_lines_ && !are_faults ? counted_unit(ranking_.grouping_) : page_key_size;
    std::vector<std::vector<AddressCount>> counts = ranking_.lines_.counts_of(groups);
    for (std::size_t rank = 0; rank < groups.size(); ++rank) {
      ReportRow& row = table.rows[rank];
      const std::vector<RowReach>& earlier = ranking_.earlier_reaches_;
      RowReach reach = groups[rank] < earlier.size() ? earlier[groups[rank]] : RowReach{};
      reach.add(std::move(counts[rank]), counted_unit(ranking_.grouping_));
      if (table.has_details && ranking_.tells_lines_) row.lines = reach.lines();
      row.footprint = reach.footprint({unit, are_faults && row.weight == row.samples});
      // The ranks of a job do not share one cache.
      if (row.footprint && !table.has_rank_spreads)
        row.fits = cache_that_fits(*row.footprint, info_.host);
    }
  }

  [[nodiscard]] Cell cell(Field field, std::optional<u64> value) const {
    return cell_of(field, value, ranking_.processes_.names(), info_);
  }

  [[nodiscard]] ReportRow row_for(const Tally& tally, std::span<const BucketCount> buckets) const {
    return {{},
            tally.samples,
            tally.weight,
            share_of(tally.measure(sort_), whole_.tally().measure(sort_)),
            summarize_latency(tally, buckets),
            tally.measure(sort_)};
  }

  // Ties go by key, so that the order never depends on how the samples arrived.
  [[nodiscard]] std::vector<u32> best_groups(std::size_t top) const {
    std::vector<u32> order(ranking_.sums_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto is_better = [this](u32 left, u32 right) {
      const auto score = [this](u32 group) {
        const Tally& tally = ranking_.sums_[group].tally;
        return std::pair{tally.measure(sort_), tally.samples};
      };
      if (score(left) != score(right)) return score(left) > score(right);
      return std::ranges::lexicographical_compare(ranking_.groups_.key(left),
                                                  ranking_.groups_.key(right));
    };
    if (top != 0 && top < order.size()) {
      // One pass in memory order, since nearly every group is worse than the few best so far.
      std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(top), is_better);
      order.resize(top);
    } else {
      std::ranges::sort(order, is_better);
    }
    return order;
  }

  // A child that never renamed itself has its parent's name.
  [[nodiscard]] std::string_view process_name(u64 run, u32 pid) const {
    for (int generation = 0; generation < 64; ++generation) {
      const auto known = ranking_.process_names_.find(run << 32 | pid);
      if (known == ranking_.process_names_.end()) break;
      if (!known->second.name.empty()) return known->second.name;
      pid = known->second.parent;
    }
    return {};
  }

  const Ranking& ranking_;
  const RunInfo& info_;
  SortBy sort_;
  Distribution whole_;
};

Report Ranking::report(const RunInfo& info, SortBy sort, std::size_t top) const {
  const Builder builder(*this, info, sort);
  std::vector<BucketCount> histogram = builder.whole().buckets();
  const auto latency = summarize_latency(builder.whole().tally(), histogram);
  const u64 first_time = std::min(first_time_, run_start_);
  return {.info = info,
          .outcome = outcome_,
          .sort = sort,
          .whole = builder.whole().tally(),
          .ranking = builder.ranked(top),
          .row_count = sums_.size(),
          .levels = builder.breakdown(Field::level, by_level_),
          .faults = builder.breakdown(Field::fault, by_fault_),
          .latency = latency,
          .histogram = std::move(histogram),
          .first_time = first_time - first_time % grouping_.interval,
          .span = span_,
          .ranks = rank_spreads_ ? rank_spreads_->compared() : std::nullopt};
}

}  // namespace addrtop
