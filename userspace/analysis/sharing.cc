#include "analysis/sharing.h"

#include <sys/mman.h>

namespace addrtop {
namespace {

// With fewer, even a line with a tenth of them may go without a verdict.
constexpr u64 samples_to_rule_out_sharing = 100;
// Any long recording has a few lines on which stray samples of several threads fell.
constexpr double least_undecided_share = 0.001;

}  // namespace

void Sharing::begin(const HostFacts& host, u32 run, std::string_view input) {
  if (run != run_) forget_unshared(run_);
  run_ = run;
  places_.forget_threads();
  if (run >= inputs_.size()) inputs_.resize(run + 1);
  // Intel's L2 prefetcher completes each line to an aligned 128 bytes.
  inputs_[run] = {input, line_size_ == 64 && host.cpu_model.find("Intel") != std::string::npos};
}

Sharing::Key Sharing::key_of(const Sample& sample) const {
  const u64 line = sample.addr & -line_size_;
  if (is_kernel_address(line)) return {run_, Key::Kind::kernel, false, 0, 0, line};
  const Mapping* mapping = processes_.mapping_at(sample.pid, sample.addr);
  if (mapping == nullptr || (mapping->map_flags & MAP_SHARED) == 0 ||
      (mapping->device | mapping->inode) == 0) {
    return {run_, Key::Kind::process, false, sample.pid, processes_.exec_count(sample), line};
  }
  // A System V segment's inode is its id, which a memfd on the same device may have too.
  const bool is_segment = processes_.names().text(mapping->name).starts_with("/SYSV");
  const Key::Kind kind = is_segment ? Key::Kind::system_v : Key::Kind::file;
  const u64 offset = mapping->file_offset + (line - mapping->start);
  return {run_, kind, false, mapping->device, mapping->inode, offset};
}

void Sharing::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    whole_.add(*sample);
    places_.add(*sample);
    if (!tells_access(*sample)) continue;
    saw_accesses_ = true;
    saw_writes_ = saw_writes_ || shows_write(*sample);
    const Key key = key_of(*sample);
    add_to(lines_.try_emplace(key, &pool_).first->second, *sample, line_size_);
    if (inputs_[run_].fetches_pairs && places_.saw_threads_apart()) add_to_pair(key, *sample);
    if (size_ > capacity_) make_room();
  }
}

void Sharing::add_to(SharedLine& line, const Sample& sample, u64 bytes) {
  size_ -= line.size();
  line.add(sample, static_cast<u32>(sample.addr & (bytes - 1)), processes_, places_);
  size_ += line.size();
}

// A pair takes memory only once another thread is seen on its other, written half.
void Sharing::add_to_pair(Key key, const Sample& sample) {
  key.line ^= line_size_;
  const auto neighbour = lines_.find(key);
  if (neighbour == lines_.end()) return;
  key.line &= ~line_size_;
  key.is_pair = true;
  if (!neighbour->second.is_written_beside(sample.tid) && !lines_.contains(key)) return;
  add_to(lines_.try_emplace(key, &pool_, static_cast<u32>(line_size_)).first->second, sample,
         2 * line_size_);
}

// A half that is shared in itself has a row of its own, and no sample counts twice.
Tally Sharing::tally_of_pair(Key key) const {
  Tally sum;
  key.is_pair = false;
  for (const u64 start : {key.line, key.line + line_size_}) {
    key.line = start;
    const auto half = lines_.find(key);
    if (half != lines_.end() && !half->second.verdict()) sum += half->second.tally();
  }
  return sum;
}

// Half of the room is freed, so a new line has that long to show that it is shared.
void Sharing::make_room() {
  std::vector<std::pair<std::pair<u64, u64>, decltype(lines_)::iterator>> order;
  order.reserve(lines_.size());
  for (auto line = lines_.begin(); line != lines_.end(); ++line)
    order.emplace_back(line->second.interest(), line);
  std::ranges::sort(order, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [interest, line] : order) {
    if (size_ <= capacity_ / 2) break;
    if (line->second.verdict()) ++forgotten_;
    size_ -= line->second.size();
    lines_.erase(line);
  }
}

// Two files have no memory in common, so a line that shows nothing by the end of its own never
// will.
void Sharing::forget_unshared(u32 ended_run) {
  const auto is_of_use = [this](Key key, const SharedLine& line) {
    if (line.verdict()) return true;
    const Tally tally = line.tally();
    const auto has_share = [&](SortBy sort) {
      return share_of(tally.measure(sort), whole_.measure(sort)) >= least_undecided_share;
    };
    if (line.is_undecided() && (has_share(SortBy::samples) || has_share(SortBy::latency)))
      return true;
    if (std::exchange(key.is_pair, true)) return false;
    key.line &= ~line_size_;
    const auto pair = lines_.find(key);
    return pair != lines_.end() && pair->second.verdict();
  };
  for (auto line = lines_.begin(); line != lines_.end();) {
    // The lines of earlier files have been through this.
    if (line->first.run != ended_run || is_of_use(line->first, line->second)) {
      ++line;
    } else {
      size_ -= line->second.size();
      line = lines_.erase(line);
    }
  }
}

void Sharing::forget_before(u64 time) {
  size_ = 0;
  for (auto& [key, line] : lines_) {
    line.forget_before(time);
    size_ += line.size();
  }
  std::erase_if(lines_, [](const auto& entry) { return entry.second.size() == 0; });
}

std::vector<SharingRow> Sharing::rows(SortBy sort) const {
  std::vector<SharingRow> rows;
  for (const auto& [key, line] : lines_) {
    auto row = line.row();
    if (!row) continue;
    if (key.is_pair) row->tally = tally_of_pair(key);
    if (row->tally.samples == 0) continue;
    row->is_pair = key.is_pair;
    row->bytes = key.is_pair ? 2 * line_size_ : line_size_;
    row->padding = inputs_[key.run].fetches_pairs ? 2 * line_size_ : line_size_;
    row->share = share_of(row->tally.measure(sort), whole_.measure(sort));
    if (inputs_.size() > 1) row->input = inputs_[key.run].name;
    rows.push_back(std::move(*row));
  }
  std::ranges::sort(rows, {}, [](const SharingRow& row) {
    return std::tuple{-row.share, ~row.tally.samples, row.input, row.pids.front(), row.line};
  });
  return rows;
}

SharingReport Sharing::report(SortBy sort) const {
  SharingReport report{rows(sort)};
  for (const auto& [key, line] : lines_) {
    if (!line.is_undecided()) continue;
    const double share = share_of(line.tally().measure(sort), whole_.measure(sort));
    if (share < least_undecided_share) continue;
    ++report.undecided.count;
    report.undecided.largest_share = std::max(report.undecided.largest_share, share);
  }
  if (!report.lines.empty()) return report;
  if (report.undecided.count != 0 && !places_.saw_cpus()) {
    report.status = SharingStatus::unknown_cpus;
  } else if (report.undecided.count != 0 || whole_.samples < samples_to_rule_out_sharing) {
    report.status = SharingStatus::too_few_samples;
  } else {
    const bool is_one_cpu = places_.saw_cpus() && !places_.saw_threads_apart();
    report.status = is_one_cpu ? SharingStatus::one_cpu : SharingStatus::none;
  }
  return report;
}

}  // namespace addrtop
