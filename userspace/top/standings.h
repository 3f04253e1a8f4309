#pragma once

#include <map>

#include "analysis/field_value.h"
#include "analysis/key_index.h"
#include "analysis/pages/footprint.h"
#include "top/snapshot.h"

namespace addrtop::top {

// The history up to the moment that is shown.
struct Scene {
  const Setup& setup;
  std::span<const Moment> moments;
};

enum class Order { samples, latency, writes, name };

using RowKey = std::vector<u64>;

// One row of the screen. Its sums are of weights, and faded.
struct Row {
  std::size_t index = 0;
  double weight = 0;
  double latency = 0;
  double reads = 0;
  double writes = 0;  // with atomics
  double falsely_shared = 0;
  double truly_shared = 0;
  double with_address = 0;
  double with_type = 0;
  double in_kernel = 0;
  u64 fresh_samples = 0;  // in the newest snapshot
  // The heaviest entry stands for the row where one name is needed.
  const Snapshot* lead_snapshot = nullptr;
  const Entry* lead = nullptr;
  double lead_weight = 0;
  bool has_more_processes = false;

  [[nodiscard]] bool has_data() const { return with_address + with_type > 0; }
};

// What is worked out only for the rows on the screen.
struct RowDetails {
  std::array<double, trend_snapshots> trend{};  // the newest last
  std::map<u32, double> buckets;                // faded counts of latencies
  u64 latency_max = 0;
  std::map<u64, double> levels;
  std::vector<std::string_view> findings;
  std::vector<AddressCount> pages;  // of all the trend's snapshots

  [[nodiscard]] std::optional<ByteEstimate> footprint() const;
  [[nodiscard]] std::optional<LatencySummary> latency() const;
};

// The rows of one grouping. Each snapshot counts a third as much as the next, and never more than
// the newest would, so that a new phase leads after one whole snapshot however few samples it
// takes.
class Standings {
 public:
  Standings(const Scene& scene, Fields keys, Order order);
  // Ranks the samples in one of `outer`'s rows.
  Standings(const Standings& outer, const Row& row, Fields keys);

  // Keeps the rows that have `text` in a name, in any case.
  void search(std::string_view text);
  // Drops the rows that tell neither an address nor a type. The others keep their shares.
  void keep_rows_with_data();

  [[nodiscard]] const Fields& keys() const { return keys_; }
  // Whether a row may spread over more than a page, and the samples tell their pages.
  [[nodiscard]] bool has_footprints() const;
  [[nodiscard]] std::span<const Row> rows() const { return rows_; }
  [[nodiscard]] RowKey key_of(const Row& row) const;
  [[nodiscard]] const Row* find(const RowKey& key) const;
  [[nodiscard]] double share(const Row& row) const { return share_of(measure(row), whole_); }
  [[nodiscard]] std::optional<Verdict> verdict(const Row& row) const;
  [[nodiscard]] std::vector<RowDetails> details(std::span<const Row> rows) const;

  // A row's values and texts are those of its heaviest entry, where the field is not a key.
  [[nodiscard]] u64 value(const Row& row, Field key) const;
  // A text with a member gives up its least part where it is wider than `width`.
  [[nodiscard]] std::string text(const Row& row, Field key,
                                 std::size_t width = std::string::npos) const;
  // The text of an object or a field, with the member if it is only a mapping.
  [[nodiscard]] std::string text_with_member(const Row& row, Field key,
                                             std::size_t width = std::string::npos) const;
  [[nodiscard]] std::string process(const Row& row, bool with_pid) const;

 private:
  static constexpr std::size_t most_key_words = 32;
  using Words = std::array<u64, most_key_words>;

  void rank();
  void add(const Snapshot& snapshot, const Entry& entry, std::size_t age);
  void weigh_snapshots();
  void sort();
  [[nodiscard]] std::string plain_text(const Row& row, Field key) const;
  [[nodiscard]] const Snapshot* snapshot_at(std::size_t age) const;
  [[nodiscard]] u64 value(const Snapshot& snapshot, const Entry& entry, Field key) const;
  [[nodiscard]] Words key_of(const Snapshot& snapshot, const Entry& entry) const;
  [[nodiscard]] bool covers(const Snapshot& snapshot, const Entry& entry) const;
  [[nodiscard]] double measure(const Row& row) const;

  Scene scene_;
  Fields keys_;
  Fields implied_ = implied_keys(keys_);
  // Under the default keys, an object that is only a mapping has a row for each member.
  bool splits_mappings_ = Grouping{keys_}.has_details() && !Grouping{keys_}.needs_types();
  Order order_;
  const Standings* outer_ = nullptr;
  std::size_t outer_row_ = 0;
  KeyIndex index_;  // the keys' values, the pid and the tid that they imply, and that member
  std::array<double, fading_snapshots> factors_{};  // by age
  std::vector<Row> rows_;
  double whole_ = 0;
  double whole_weight_ = 0;
};

}  // namespace addrtop::top
