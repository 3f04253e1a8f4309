#include "top/snapshot_maker.h"

#include <map>
#include <set>

#include "analysis/pages/address_counter.h"
#include "model/vocabulary.h"
#include "views/sharing_wording.h"

namespace addrtop::top {
namespace {

constexpr std::size_t most_entries = std::size_t{1} << 14;
constexpr std::size_t most_site_words = 32;
constexpr std::size_t entry_words = 3;  // the site and the latency bucket; address; field
constexpr std::size_t remembered_accesses = std::size_t{1} << 13;
constexpr u64 sharing_lasts = 2 * ns_per_second;

// What a full snapshot stops telling apart.
constexpr std::array fine_keys{Field::ip, Field::caller, Field::srcline, Field::tid, Field::comm};

Fields site_keys_for(const Grouping& grouping) {
  Fields keys = parse_keys(
      "pid,tid,comm,ip,function,caller,srcline,object,mapping,type,member,untyped,cgroup,op,level");
  for (const Field key : grouping.keys) {
    if (!is_address(key) && key != Field::field && key != Field::thread && !contains(keys, key))
      keys.push_back(key);
  }
  return keys;
}

// A column outlives the names in the pool, so it gets texts of its own.
std::shared_ptr<const HeatColumn> with_own_names(HeatColumn column) {
  struct Owner {
    HeatColumn column;
    std::set<std::string, std::less<>> texts{};
  };
  const auto owner = std::make_shared<Owner>(Owner{std::move(column)});
  for (HeatSpot& spot : owner->column.spots) spot.name = *owner->texts.emplace(spot.name).first;
  return {owner, &owner->column};
}

}  // namespace

SnapshotMaker::SnapshotMaker(const Setup& setup, const ProcessTable& processes, Feed& feed)
    : setup_(setup),
      processes_(processes),
      feed_(feed),
      site_keys_(site_keys_for(setup.grouping)),
      sites_(site_keys_.size() + Snapshot::further_site_words),
      entries_(entry_words) {
  begin_sharing();
  for (const Field key : all_keys()) {
    if (setup.can_tell(key)) told_ |= bit(static_cast<unsigned>(key));
  }
  // Rounded as a file may have it; the screen offers only the keys that it can answer.
  told_ |= bit(static_cast<unsigned>(Field::addr));
  begin_snapshot();
}

void SnapshotMaker::begin_snapshot() {
  snapshot_ = {};
  hashes_.clear();
  snapshot_.site_keys = site_keys_;
  sites_ = KeyIndex(site_keys_.size() + Snapshot::further_site_words);
  entries_ = KeyIndex(entry_words);
  heat_.emplace(processes_,
                HeatMap::Shape{.mappings = 16, .rows = 32, .columns = 2, .column_ns = end_of_time});
}

void SnapshotMaker::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) add(*sample);
  recent_.add(batch);
  if (setup_.can_tell(Field::page)) heat_->on_samples(batch);
  if (!setup_.info.aggregated) sharing_->on_samples(batch);
}

u64 SnapshotMaker::remember_name(std::optional<u64> name) {
  if (!name) return Blank::unknown;
  if (*name >= hashes_.size()) hashes_.resize(*name + 1, Blank::unknown);
  u64& hash = hashes_[*name];
  if (hash == Blank::unknown) {
    const std::string_view text = processes_.names().text(*name);
    hash = std::hash<std::string_view>{}(text) >> 1;  // never a Blank
    snapshot_.names.emplace(hash, text);
  }
  return hash;
}

u64 SnapshotMaker::value(Field key, const Sample& sample) {
  if ((told_ & bit(static_cast<unsigned>(key))) == 0) return Blank::unknown;
  const bool is_kernels = has(sample, AT_IN_KERNEL) || at_is_of_kernel(at_recovery_of(&sample));
  if (info_of(key).granule != nullptr && !has(sample, AT_HAS_ADDR))
    return is_kernels ? Blank::in_kernel : Blank::no_address;
  // Only the kernel's rows show their callers, which would otherwise multiply the sites.
  if (key == Field::caller && !is_kernels && !setup_.grouping.has(key)) return Blank::unknown;
  const auto found = value_of(
      key, sample, {setup_.grouping, processes_, setup_.info.host.nodes, setup_.info.job.rank});
  return has_names(key) ? remember_name(found) : found.value_or(Blank::unknown);
}

Entry* SnapshotMaker::entry_for(std::span<const u64> site, const Entry& place, u64 bucket,
                                bool may_add) {
  const auto site_index = may_add ? sites_.index_of(site.data()) : sites_.find(site.data());
  if (!site_index) return nullptr;
  if (*site_index * site.size() == snapshot_.sites.size())
    snapshot_.sites.insert(snapshot_.sites.end(), site.begin(), site.end());
  const std::array<u64, entry_words> key{*site_index << 32 | bucket, place.address, place.field};
  const auto index = may_add ? entries_.index_of(key.data()) : entries_.find(key.data());
  if (!index) return nullptr;
  if (*index == snapshot_.entries.size())
    snapshot_.entries.emplace_back(place).site = static_cast<u32>(*site_index);
  return &snapshot_.entries[*index];
}

void SnapshotMaker::add(const Sample& sample) {
  std::array<u64, most_site_words> words{};
  const std::span site = std::span(words).first(site_keys_.size() + Snapshot::further_site_words);
  for (std::size_t key = 0; key < site_keys_.size(); ++key)
    site[key] = value(site_keys_[key], sample);
  const u64 member = value(Field::member, sample);
  site[site_keys_.size()] =
      is_blank(member) || has_named_object(sample, processes_) ? Blank::unknown : member;
  site.back() = remember_name(processes_.process_name(sample));
  Entry place{value(Field::addr, sample), value(Field::field, sample)};
  const u64 bucket =
      has(sample, AT_HAS_LATENCY) ? at_latency_bucket(sample.latency) : u32{AT_LATENCY_BUCKETS};

  const bool has_room = snapshot_.entries.size() < most_entries;
  Entry* entry = entry_for(site, place, bucket, has_room);
  if (has_room && has(sample, AT_HAS_ADDR)) {
    const auto [space, offset] = memory_spot_of(sample, &processes_, 0);
    entry->page = {space, offset & -page_key_size, entry->page.samples + count_of(sample)};
  }
  if (entry == nullptr) {
    if (!is_blank(place.address)) place.address = place.field = Blank::merged;
    for (std::size_t key = 0; key < site_keys_.size(); ++key) {
      if (contains(fine_keys, site_keys_[key])) site[key] = Blank::merged;
    }
    entry = entry_for(site, place, bucket, true);
  }
  entry->tally.add(sample);
  snapshot_.whole.add(sample);
  snapshot_.has_levels = snapshot_.has_levels || sample.level != 0;
}

void SnapshotMaker::mark_shared_lines(u64 time) {
  sharing_->forget_before(time - std::min(time, sharing_lasts));
  std::vector<SharingRow> rows = sharing_->rows(SortBy::samples);
  std::erase_if(rows, [](const SharingRow& row) { return !is_contended(row); });
  if (rows.empty()) return;
  std::map<std::pair<u64, u64>, u32> row_of;  // by pid and line
  for (u32 row = 0; row < rows.size(); ++row) {
    rows[row].share = 0;
    for (const SharingThread& thread : rows[row].threads) {
      if (!rows[row].is_pair) {
        row_of[{thread.pid, thread.line}] = row;
        continue;
      }
      // A half of a pair that is shared in itself keeps its own finding.
      for (const u64 half : {thread.line, thread.line + setup_.grouping.line_size})
        row_of.try_emplace({thread.pid, half}, row);
    }
  }
  for (Entry& entry : snapshot_.entries) {
    const auto row =
        row_of.find({snapshot_.site_of(entry).front(), entry.address & -setup_.grouping.line_size});
    if (row == row_of.end()) continue;
    entry.finding = row->second + 1;
    rows[row->second].share +=
        share_of(entry.tally.measure(SortBy::samples), snapshot_.whole.measure(SortBy::samples));
  }
  for (const SharingRow& row : rows)
    snapshot_.findings.push_back({row.verdict, describe_sharing(row)});
}

void SnapshotMaker::on_interval(const Interval& interval) {
  mark_shared_lines(interval.start + interval.length);
  recent_.end_interval(interval);
  snapshot_.advice = recent_.leading_advice();
  snapshot_.entries.shrink_to_fit();
  snapshot_.sites.shrink_to_fit();
  Moment moment{0, interval, with_own_names(heat_->as_one_column()),
                std::make_shared<Snapshot>(std::move(snapshot_))};
  begin_snapshot();
  feed_.publish(std::move(moment), recent_);
}

void SnapshotMaker::on_names_forgotten() {
  recent_.clear();
  begin_sharing();
}

void SnapshotMaker::begin_sharing() {
  sharing_.emplace(processes_, setup_.grouping.line_size, remembered_accesses);
  sharing_->begin(setup_.info.host);
}

}  // namespace addrtop::top
