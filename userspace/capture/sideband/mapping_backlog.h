#pragma once

#include <span>
#include <vector>

#include "capture/sideband/mapping_change.h"
#include "model/clock.h"

namespace addrtop {

// The kernel's records of mappings, of their removal and of threads' new names, left unparsed for
// as long as they may still be dropped. They are most of the sideband: a program makes dozens as it
// starts, and some make thousands a second.
class MappingBacklog {
 public:
  struct Entry {
    u64 time;
    u32 pid;
    u32 size;
    std::size_t offset;
    // A mapping's start, plus 1 for its removal; for a name, the tid with all bits inverted.
    u64 place = 0;
    u64 length = 0;  // 0 for code, which is never dropped; 1 for a name
    // The times of the last record for the same place, and of the next that replaces this one.
    u64 follows = end_of_time;
    u64 replaced = end_of_time;
    bool is_removal = false;
    bool is_needed = false;
    bool is_undecided = false;
    bool awaits_thread = false;  // it names one that may yet be dropped

    [[nodiscard]] std::optional<u32> renamed_thread() const {
      return length == 1 ? std::optional(static_cast<u32>(~place)) : std::nullopt;
    }
  };

  // Whether a record is of a kind that add() takes.
  static bool takes(const perf::Record& record);
  void add(Bytes record, u64 time);
  // Adds a record that was parsed into `change`, of the kind AT_UNMAPPED.
  void add_removal(Bytes record, const MappingChange& change);

  // Erasing an entry drops its record.
  [[nodiscard]] std::vector<Entry>& entries() { return entries_; }

  [[nodiscard]] std::size_t bytes_held() const { return bytes_.size(); }

  // Notes a sample, which needs its process's mappings and names as they are at `time`.
  void notice(u32 pid, u64 time) { uses_.emplace_back(pid, time); }
  // Drops the records that later ones replace or unmap before anything needs them. Every sample up
  // to `settled` must have been noticed, and `events` are all others that are not yet passed on.
  // Only records after `settled` are left undecided.
  void drop_replaced(std::span<const ProcessEvent> events, u64 settled);

  // Parses the entries that are ready, and moves them to `events`.
  template <typename Predicate>
  void take_if(const Predicate& is_ready, std::vector<ProcessEvent>& events) {
    std::size_t count = 0;
    for (Entry entry : entries_) {
      const Bytes record = Bytes(bytes_).subspan(entry.offset, entry.size);
      if (!is_ready(entry)) {
        entry.offset = spare_.size();
        spare_.insert(spare_.end(), record.begin(), record.end());
        entries_[count++] = entry;
      } else if (auto event = parse(perf::Record(record))) {
        events.emplace_back(std::move(*event)).time = entry.time;
      }
    }
    entries_.resize(count);
    bytes_.assign(spare_.begin(), spare_.end());
    spare_.clear();
  }

 private:
  static std::optional<ProcessEvent> parse(const perf::Record& record);
  Entry& append(Bytes record, u64 time, u32 pid, u64 place, u64 length);
  void sort_entries();
  void drop_unmapped(u64 settled);
  void link_entries();
  [[nodiscard]] u64 last_use(u32 pid, u64 until) const;
  [[nodiscard]] bool is_used(u32 pid, u64 from, u64 to) const;

  std::vector<Entry> entries_;
  std::vector<std::byte> bytes_;
  std::vector<std::byte> spare_;
  std::vector<std::pair<u32, u64>> uses_;  // pid and time
  u64 last_settled_ = 0;                   // the uses up to this time are forgotten
};

}  // namespace addrtop
