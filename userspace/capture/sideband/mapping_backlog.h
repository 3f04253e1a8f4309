#pragma once

#include <vector>

#include "formats/perf/records.h"

namespace addrtop {

// The kernel's records of mappings, left unparsed for as long as they may still be dropped. They
// are most of the sideband: a program makes dozens as it starts.
class MappingBacklog {
 public:
  struct Entry {
    u64 time;
    u32 pid;
    u32 size;
    std::size_t offset;
  };

  void add(Bytes record, u64 time) {
    const auto pid = ByteReader(perf::Record(record).body).read<u32>();
    entries_.push_back({time, pid, static_cast<u32>(record.size()), bytes_.size()});
    bytes_.insert(bytes_.end(), record.begin(), record.end());
  }

  // Erasing an entry drops its record.
  [[nodiscard]] std::vector<Entry>& entries() { return entries_; }

  template <typename Predicate>
  void take_if(const Predicate& is_ready, std::vector<ProcessEvent>& events) {
    std::size_t count = 0;
    std::size_t size = 0;
    for (const Entry entry : entries_) {
      const Bytes record = Bytes(bytes_).subspan(entry.offset, entry.size);
      if (!is_ready(entry)) {
        std::memmove(&bytes_[size], record.data(), record.size());
        entries_[count++] = {entry.time, entry.pid, entry.size, size};
        size += record.size();
      } else if (auto event = perf::parse_process_event(perf::Record(record))) {
        events.emplace_back(std::move(*event)).time = entry.time;
      }
    }
    entries_.resize(count);
    bytes_.resize(size);
  }

 private:
  std::vector<Entry> entries_;
  std::vector<std::byte> bytes_;
};

}  // namespace addrtop
