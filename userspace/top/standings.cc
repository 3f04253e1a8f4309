#include "top/standings.h"

#include <cmath>

#include "analysis/field_value.h"
#include "model/text.h"
#include "model/units.h"
#include "views/member_text.h"

namespace addrtop::top {
namespace {

constexpr double fading = 1.0 / 3;
constexpr double least_stale_share = 0.005;

}  // namespace

std::optional<LatencySummary> RowDetails::latency() const {
  constexpr double resolution = 1024;  // of a sample
  Tally tally{.latency_max = latency_max};
  std::vector<BucketCount> counts;
  for (const auto& [bucket, count] : buckets) {
    counts.push_back({bucket, static_cast<u64>(std::ceil(count * resolution))});
    tally.timed += counts.back().samples;
  }
  return summarize_latency(tally, counts);
}

std::optional<ByteEstimate> RowDetails::footprint() const {
  const AccessSpread spread(pages, {});
  return spread.footprint() ? std::optional(spread.footprint()->pages) : std::nullopt;
}

Standings::Standings(const Scene& scene, Fields keys, Order order)
    : scene_(scene), keys_(std::move(keys)), order_(order), index_(keys_.size() + 3) {
  rank();
}

Standings::Standings(const Standings& outer, const Row& row, Fields keys)
    : scene_(outer.scene_),
      keys_(std::move(keys)),
      order_(outer.order_ == Order::name ? Order::samples : outer.order_),
      outer_(&outer),
      outer_row_(row.index),
      index_(keys_.size() + 3) {
  rank();
}

const Snapshot* Standings::snapshot_at(std::size_t age) const {
  const auto moments = scene_.moments;
  return age < moments.size() ? moments[moments.size() - 1 - age].snapshot.get() : nullptr;
}

u64 Standings::value(const Snapshot& snapshot, const Entry& entry, Field key) const {
  if (key == Field::field) return entry.field;
  if (is_data_address(key)) {
    const u64 granule = scene_.setup.grouping.granule(key);
    return is_blank(entry.address) ? entry.address : entry.address - entry.address % granule;
  }
  const auto found =
      std::ranges::find(snapshot.site_keys, key == Field::thread ? Field::comm : key);
  return snapshot.site_of(entry)[static_cast<std::size_t>(found - snapshot.site_keys.begin())];
}

Standings::Words Standings::key_of(const Snapshot& snapshot, const Entry& entry) const {
  Words words{};
  std::optional<bool> data_in_kernel;
  std::optional<bool> code_in_kernel;
  std::size_t column = 0;
  for (const Field key : keys_) {
    const u64 word = words[column++] = value(snapshot, entry, key);
    if (is_address(key) && !is_blank(word))
      (key == Field::ip ? code_in_kernel : data_in_kernel) = is_kernel_address(word);
  }
  for (const Field key : implied_) {
    const bool is_dropped = key == Field::pid && is_kernels_row(data_in_kernel, code_in_kernel);
    words[column++] = is_dropped ? 0 : value(snapshot, entry, key);
  }
  if (splits_mappings_) words[column] = snapshot.member_beside_object(entry);
  return words;
}

bool Standings::covers(const Snapshot& snapshot, const Entry& entry) const {
  if (outer_ == nullptr) return true;
  const std::span<const u64> wanted = outer_->index_.key(outer_row_);
  return std::equal(wanted.begin(), wanted.end(), outer_->key_of(snapshot, entry).begin());
}

double Standings::measure(const Row& row) const {
  if (order_ == Order::latency) return row.latency;
  return order_ == Order::writes ? row.writes : row.weight;
}

void Standings::weigh_snapshots() {
  const SortBy by = order_ == Order::latency ? SortBy::latency : SortBy::samples;
  double newest_rate = 0;
  for (std::size_t age = 0; age < fading_snapshots && snapshot_at(age) != nullptr; ++age) {
    const u64 length = scene_.moments[scene_.moments.size() - 1 - age].interval.length;
    const double rate = snapshot_at(age)->whole.measure(by) / static_cast<double>(length);
    if (newest_rate == 0) newest_rate = rate;
    factors_[age] = std::pow(fading, age) * (rate > newest_rate ? newest_rate / rate : 1);
  }
}

void Standings::add(const Snapshot& snapshot, const Entry& entry, std::size_t age) {
  const std::size_t index = index_.index_of(key_of(snapshot, entry).data());
  if (index == rows_.size())
    rows_.push_back({.index = index, .lead_snapshot = &snapshot, .lead = &entry});
  Row& row = rows_[index];
  const double weight = factors_[age] * static_cast<double>(entry.tally.weight);
  row.weight += weight;
  row.latency += factors_[age] * entry.tally.weighted_latency;
  if (age == 0) row.fresh_samples += entry.tally.samples;
  if (const u64 op = value(snapshot, entry, Field::op); !is_blank(op)) {
    if ((op & (AT_OP_LOAD | AT_OP_STORE)) == AT_OP_LOAD) row.reads += weight;
    if ((op & AT_OP_STORE) != 0) row.writes += weight;
  }
  if (!is_blank(entry.address) || entry.address == Blank::merged) row.with_address += weight;
  if (!is_blank(value(snapshot, entry, Field::type))) row.with_type += weight;
  const u64 ip = value(snapshot, entry, Field::ip);
  if (entry.address == Blank::in_kernel || (!is_blank(ip) && is_kernel_address(ip)))
    row.in_kernel += weight;
  if (entry.finding != 0) {
    const bool is_false = snapshot.findings[entry.finding - 1].verdict == Verdict::false_sharing;
    (is_false ? row.falsely_shared : row.truly_shared) += weight;
  }
  if (value(snapshot, entry, Field::pid) != value(row, Field::pid)) row.has_more_processes = true;
  if (weight <= row.lead_weight) return;
  row.lead_snapshot = &snapshot;
  row.lead = &entry;
  row.lead_weight = weight;
}

void Standings::rank() {
  weigh_snapshots();
  for (std::size_t age = 0; age < fading_snapshots && snapshot_at(age) != nullptr; ++age) {
    const Snapshot& snapshot = *snapshot_at(age);
    for (const Entry& entry : snapshot.entries) {
      if (covers(snapshot, entry)) add(snapshot, entry, age);
    }
  }
  for (const Row& row : rows_) {
    whole_ += measure(row);
    whole_weight_ += row.weight;
  }
  std::erase_if(rows_, [this](const Row& row) {
    return row.fresh_samples == 0 && share(row) < least_stale_share &&
           row.weight < least_stale_share * whole_weight_;
  });
  sort();
}

void Standings::sort() {
  std::ranges::sort(rows_, {}, [this](const Row& row) {
    return std::tuple{-measure(row), -row.weight, row.index};
  });
  if (order_ != Order::name) return;
  std::vector<std::string> names(index_.size());
  for (const Row& row : rows_) {
    for (const Field key : keys_) names[row.index].append(text(row, key)).append(" ");
  }
  std::ranges::stable_sort(rows_, {},
                           [&](const Row& row) -> const std::string& { return names[row.index]; });
}

void Standings::search(std::string_view text) {
  if (text.empty()) return;
  const std::string wanted = lower_case(text);
  const auto matches = [&](const std::string& name) {
    return lower_case(name).find(wanted) != std::string::npos;
  };
  std::erase_if(rows_, [&](const Row& row) {
    return !matches(process(row, true)) && std::ranges::none_of(keys_, [&](Field key) {
      return matches(this->text(row, key)) ||
             (is_data_address(key) && matches(text_with_member(row, Field::object)));
    });
  });
}

void Standings::keep_rows_with_data() {
  std::erase_if(rows_, [](const Row& row) { return !row.has_data(); });
}

bool Standings::has_footprints() const {
  Grouping grouping = scene_.setup.grouping;
  grouping.keys = keys_;
  return scene_.setup.can_tell(Field::page) && !grouping.fixes_page();
}

RowKey Standings::key_of(const Row& row) const {
  const std::span<const u64> key = index_.key(row.index);
  return {key.begin(), key.end()};
}

const Row* Standings::find(const RowKey& key) const {
  const auto index = index_.find(key.data());
  const auto row = index ? std::ranges::find(rows_, *index, &Row::index) : rows_.end();
  return row != rows_.end() ? &*row : nullptr;
}

// A large row, such as a heap, is marked for a part of it only if that part matters.
std::optional<Verdict> Standings::verdict(const Row& row) const {
  const auto matters = [&](double part) {
    return part > 0 && (2 * part >= row.weight || 100 * part >= whole_weight_);
  };
  if (matters(row.falsely_shared)) return Verdict::false_sharing;
  return matters(row.truly_shared) ? std::optional(Verdict::true_sharing) : std::nullopt;
}

std::vector<RowDetails> Standings::details(std::span<const Row> rows) const {
  std::vector<RowDetails> all(rows.size());
  std::vector<RowDetails*> by_index(index_.size());
  for (std::size_t i = 0; i < rows.size(); ++i) by_index[rows[i].index] = &all[i];
  const SortBy by = order_ == Order::latency ? SortBy::latency : SortBy::samples;
  for (std::size_t age = 0; age < trend_snapshots && snapshot_at(age) != nullptr; ++age) {
    const Snapshot& snapshot = *snapshot_at(age);
    for (const Entry& entry : snapshot.entries) {
      const auto index = index_.find(key_of(snapshot, entry).data());
      if (!index || by_index[*index] == nullptr || !covers(snapshot, entry)) continue;
      RowDetails& row = *by_index[*index];
      const Tally& tally = entry.tally;
      row.trend[trend_snapshots - 1 - age] += tally.measure(by);
      if (entry.page.samples != 0)
        row.pages.push_back({entry.page.space, entry.page.offset, entry.page.samples});
      if (age >= fading_snapshots) continue;
      if (tally.timed != 0) {
        row.buckets[at_latency_bucket(tally.latency_max)] +=
            factors_[age] * static_cast<double>(tally.timed);
        row.latency_max = std::max(row.latency_max, tally.latency_max);
      }
      if (const u64 level = value(snapshot, entry, Field::level); !is_blank(level))
        row.levels[level] += factors_[age] * static_cast<double>(tally.weight);
      if (age != 0 || entry.finding == 0) continue;
      const std::string_view sentence = snapshot.findings[entry.finding - 1].sentence;
      if (std::ranges::find(row.findings, sentence) == row.findings.end())
        row.findings.push_back(sentence);
    }
  }
  return all;
}

u64 Standings::value(const Row& row, Field key) const {
  return value(*row.lead_snapshot, *row.lead, key);
}

std::string Standings::text(const Row& row, Field key, std::size_t width) const {
  if (key == Field::object && splits_mappings_) return text_with_member(row, key, width);
  return names_access(key) ? with_member("", plain_text(row, key), width) : plain_text(row, key);
}

std::string Standings::text_with_member(const Row& row, Field key, std::size_t width) const {
  const u64 member = row.lead_snapshot->member_beside_object(*row.lead);
  return with_member(plain_text(row, key),
                     is_blank(member) ? "" : row.lead_snapshot->names.at(member), width);
}

std::string Standings::plain_text(const Row& row, Field key) const {
  const u64 word = value(row, key);
  switch (word) {
    case Blank::merged: return "(others)";
    case Blank::in_kernel: return "(in the kernel)";
    case Blank::no_address: return std::string(no_address_text);
    case Blank::unknown: return "-";
    default: break;
  }
  if (key == Field::pid) return process(row, true);
  if (info_of(key).shape == Shape::size) return format_size(word);
  if (has_names(key)) {
    const u64 tid = key == Field::thread ? value(row, Field::tid) : Blank::unknown;
    return (is_blank(tid) ? "" : std::to_string(tid) + ' ')
        .append(row.lead_snapshot->names.at(word));
  }
  static const NamePool no_names;
  std::string text;
  append_cell(text, cell_of(key, word, no_names, scene_.setup.info));
  return text;
}

std::string Standings::process(const Row& row, bool with_pid) const {
  const u64 pid = value(row, Field::pid);
  const u64 name = row.lead_snapshot->site_of(*row.lead).back();
  if (is_blank(pid)) return "-";
  std::string text = with_pid || is_blank(name) ? std::to_string(pid) : "";
  if (!is_blank(name))
    text.append(text.empty() ? "" : " ").append(row.lead_snapshot->names.at(name));
  return row.has_more_processes ? text + '+' : text;
}

}  // namespace addrtop::top
