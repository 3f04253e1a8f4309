#pragma once

#include <memory_resource>

#include "analysis/sharing_report.h"

namespace addrtop {

// Whether the sample says which thread read or wrote which address, and when.
bool tells_access(const Sample& sample);
// A store, or a load that is locked or that found the line modified in another core's cache.
bool shows_write(const Sample& sample);

// The accesses to one cache line, and what they say about sharing.
//
// Two accesses "meet" when a thread comes back to the line soon, another thread has been there in
// between, and the line is being written. A line that is only handed on has no such returns.
class SharedLine {
 public:
  explicit SharedLine(std::pmr::memory_resource* memory) : touches_(memory) {}

  // Adds a sample, in time order. `offset` is the sample's within the line.
  void add(const Sample& sample, u32 offset, const ProcessTable& processes);
  void forget_before(u64 time);

  // How many distinct accesses it holds, which is what its memory follows.
  [[nodiscard]] std::size_t size() const { return touches_.size(); }
  // Lines with more of it are the last to be forgotten.
  [[nodiscard]] std::pair<u64, u64> interest() const { return {meetings_, sequence_}; }

  [[nodiscard]] std::optional<Verdict> verdict() const;
  // Without its share and input; nothing without a verdict.
  [[nodiscard]] std::optional<SharingRow> row() const;

 private:
  // One thread's samples of one instruction at one offset.
  struct Touch {
    SharingThread thread;
    u32 offset = 0;
    u32 width = 0;
    u32 op = 0;
    CodePlace place{};
    std::string_view object{};
    std::string_view field{};
    bool has_named_object = false;
    Tally tally{};
    std::optional<u64> hitm{};
    u64 meetings = 0;
    u64 met_writes = 0;       // samples that showed a write and met another
    u64 folded_meetings = 0;  // of the other samples in rows that met, which the verdict leaves out
    u64 last_count = 1;
    u64 last_time = 0;
    u64 last_meeting = 0;
    u64 last_sequence = 0;
    bool last_showed_write = false;
    bool last_has_met = false;
  };
  class Judge;

  Touch& touch_for(const Sample& sample, u32 offset, const ProcessTable& processes);
  Touch* met_by(const Sample& sample);
  void count_meeting(Touch& party, u64 time);

  std::pmr::vector<Touch> touches_;
  Tally displaced_;  // of touches that made room for others
  u64 sequence_ = 0;
  u64 meetings_ = 0;
  std::optional<u64> last_met_write_;  // its time
  u16 last_cpu_ = 0;
};

}  // namespace addrtop
