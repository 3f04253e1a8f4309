#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "capture/sideband/mapping_backlog.h"

namespace addrtop {

// A server may start a thread for each request, and under a budget few of those have a sample. This
// holds the kernel's records of threads unparsed, and drops those that are born and gone without
// one.
class FleetingThreads {
 public:
  // If a record tells the birth or the end of a thread that is not its process's first, keeps it
  // and returns its time.
  std::optional<u64> take(Bytes bytes) {
    TaskRecord record;
    if (bytes.size() < sizeof record) return {};
    std::memcpy(&record, bytes.data(), sizeof record);
    if (record.tid == record.pid) return {};
    if (record.header.type == PERF_RECORD_EXIT) {
      ends_.push_back({record.time, record.pid, record.tid});
    } else if (record.header.type == PERF_RECORD_FORK) {
      lives_.push_back({record.time, record.pid, record.tid, record.parent_tid});
    } else {
      return {};
    }
    return record.time;
  }
  void notice(u32 sampled_tid) {
    if (sampled_.empty() || sampled_.back() != sampled_tid) sampled_.push_back(sampled_tid);
  }

  // Moves the records of the threads that are needed to `events`, and drops the others with their
  // names in `mappings`. Those two hold all else that is not yet passed on. Every record up to
  // `heard` must have been added, and every sample up to `settled` noticed. Returns the time of the
  // first record that must wait.
  u64 thin(std::vector<ProcessEvent>& events, MappingBacklog& mappings, u64 heard, u64 settled);
  // Moves all records to `events`, and lets their names go too.
  void release(std::vector<ProcessEvent>& events, MappingBacklog& mappings);

  [[nodiscard]] std::size_t bytes_held() const { return lives_.size() * sizeof(Life); }

 private:
  static constexpr u32 none = ~u32{0};

  // In rising order of weight: a thread is needed as much as any that inherits its name.
  enum class Fate : u8 { dropped, open, needed };

  struct TaskRecord {
    perf_event_header header;
    u32 pid;
    u32 parent_pid;
    u32 tid;
    u32 parent_tid;
    u64 time;
  };
  struct End {
    u64 time;
    u32 pid;
    u32 tid;
  };
  struct Life {
    u64 birth;
    u32 pid;
    u32 tid;
    u32 parent_tid;
    u32 next_in_bucket = none;
    u64 death = end_of_time;
    Fate fate = Fate::dropped;
  };

  static void tell(const End& end, std::vector<ProcessEvent>& events);
  static void tell(const Life& life, std::vector<ProcessEvent>& events);

  void index_lives();
  void pair_ends(std::vector<ProcessEvent>& events, u64 heard);
  void decide_fates(const std::vector<ProcessEvent>& events, u64 settled);
  void raise_fate(Life* life, Fate fate);
  [[nodiscard]] Life* life_at(u32 tid, u64 time);
  [[nodiscard]] u32& bucket_of(u32 tid) { return buckets_[tid & (buckets_.size() - 1)]; }

  std::vector<Life> lives_;  // in no order
  std::vector<End> ends_;    // that are not yet in their lives
  std::vector<u32> buckets_;
  std::vector<u32> sampled_;
};

}  // namespace addrtop
