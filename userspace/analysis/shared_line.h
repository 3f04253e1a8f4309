#pragma once

#include <memory_resource>

#include "analysis/sharing_report.h"
#include "analysis/thread_places.h"

namespace addrtop {

// Whether the sample says which thread read or wrote which address, and when.
bool tells_access(const Sample& sample);
// A store, or a load that is locked or that found the line modified in another core's cache.
bool shows_write(const Sample& sample);

// The accesses to one cache line, and what they say about sharing.
//
// Two accesses "meet" when a thread comes back to the line soon, a thread on another CPU has been
// there in between, and the line is being written. A line that is only handed on has no such
// returns. Where samples are too sparse for "soon", their order decides: the threads of a shared
// line follow each other at random, and those of a line that is handed on come in runs.
class SharedLine {
 public:
  // With a `half`, it stands for two lines of that size, and only accesses to different ones meet.
  explicit SharedLine(std::pmr::memory_resource* memory, u32 half = 0)
      : touches_(memory), half_(half) {}

  // Adds a sample, in time order, after `places` has seen it. `offset` is within the line.
  void add(const Sample& sample, u32 offset, const ProcessTable& processes,
           const ThreadPlaces& places);
  void forget_before(u64 time);

  // How many distinct accesses it holds, which is what its memory follows.
  [[nodiscard]] std::size_t size() const { return touches_.size(); }
  // Lines with more of it are the last to be forgotten.
  [[nodiscard]] std::pair<u64, u64> interest() const { return {meetings_ + turns_, sequence_}; }
  [[nodiscard]] Tally tally() const;
  // Whether the line is written, and a thread other than `tid` was the last to use it.
  [[nodiscard]] bool is_written_beside(u32 tid) const { return is_written_ && last_tid_ != tid; }

  [[nodiscard]] std::optional<Verdict> verdict() const;
  // Whether threads seem to take turns on it, though it has no verdict.
  [[nodiscard]] bool is_undecided() const;
  // Without what only its owner knows, such as its share; nothing without a verdict.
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
    u64 clashes = 0;
    // A turn is a sample that follows one of another thread.
    u64 returns = 0;          // turns whose thread had been there before
    u64 turns_apart = 0;      // turns at which a user of the line ran on another CPU
    u64 last_turn_apart = 0;  // its time
    u64 last_count = 1;
    u64 last_time = 0;
    u64 last_meeting = 0;
    u64 last_sequence = 0;
    u16 last_cpu = 0;
    bool last_showed_write = false;
    bool last_has_met = false;
  };
  class Judge;

  Touch& touch_for(const Sample& sample, u32 offset, const ProcessTable& processes);
  [[nodiscard]] const Touch* latest_of(u32 tid) const;
  Touch* met_by(const Sample& sample, u32 offset, const Touch& own, const ThreadPlaces& places);
  void count_turn(const Sample& sample, Touch& touch, bool is_return, const ThreadPlaces& places);
  void count_meeting(Touch& party, u64 time);

  static bool is_apart(const Sample& sample, const Touch& other, const ThreadPlaces& places);
  [[nodiscard]] bool changes_hands_often() const;
  [[nodiscard]] bool is_sparsely_shared() const;
  [[nodiscard]] std::optional<Judge> judge() const;

  std::pmr::vector<Touch> touches_;
  Tally displaced_;  // of touches that made room for others
  u64 sequence_ = 0;
  u64 meetings_ = 0;
  std::optional<u64> last_met_write_;  // its time
  u64 turns_ = 0;
  u32 half_;
  u32 last_tid_ = 0;
  bool is_written_ = false;
  bool lacks_cpus_ = false;
};

}  // namespace addrtop
