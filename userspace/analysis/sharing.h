#pragma once

#include <memory_resource>
#include <unordered_map>

#include "analysis/shared_line.h"
#include "model/run.h"
#include "model/sink.h"

namespace addrtop {

// Finds the cache lines that several threads use at the same time while one of them writes. It
// needs samples in time order, and passes over those that do not tell their access. Rows will do if
// each spans 50 ms at most, and keeps the address, the thread, the CPU and the operation.
class Sharing final : public Sink {
 public:
  // `processes` must be kept at the time of each batch. It remembers about `capacity` distinct
  // accesses, of 350 bytes each, and forgets the lines that look least shared to stay below that.
  Sharing(const ProcessTable& processes, u64 line_size, std::size_t capacity = 1 << 16)
      : processes_(processes), line_size_(line_size), capacity_(capacity), places_(capacity) {}

  // Begins one of several runs; `run` numbers the distinct files, and `input` names this one.
  // Without it, no pairs of lines are looked at.
  void begin(const HostFacts& host, u32 run = 0, std::string_view input = {});
  void on_samples(SampleBatch batch) override;

  // Forgets old accesses, so that a live view's verdicts follow a change of phase.
  void forget_before(u64 time);

  // Every line with a verdict, the costliest first. Shares are of all samples received.
  [[nodiscard]] std::vector<SharingRow> rows(SortBy sort) const;

  // The rows, and what is known where there are none.
  [[nodiscard]] SharingReport report(SortBy sort) const;

  [[nodiscard]] bool saw_accesses() const { return saw_accesses_; }
  [[nodiscard]] bool saw_writes() const { return saw_writes_; }
  // Lines that had a verdict when they had to make room.
  [[nodiscard]] u64 forgotten() const { return forgotten_; }

 private:
  // The same memory has the same key in every process.
  struct Key {
    enum class Kind : u8 { process, kernel, file, system_v };

    u32 run;
    Kind kind;
    bool is_pair;
    u64 owner;       // a pid, or a device
    u64 generation;  // the count of the process's execs, or an inode
    u64 line;        // an address, or an offset in the file

    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const {
      return at_mix(at_mix(at_mix(key.run, key.owner), key.generation),
                    key.line + (key.is_pair ? 1 : 0));
    }
  };

  struct Input {
    std::string_view name;
    bool fetches_pairs = false;
  };

  [[nodiscard]] Key key_of(const Sample& sample) const;
  void add_to(SharedLine& line, const Sample& sample, u64 bytes);
  void add_to_pair(Key key, const Sample& sample);
  [[nodiscard]] Tally tally_of_pair(Key key) const;
  void make_room();
  void forget_unshared(u32 ended_run);

  const ProcessTable& processes_;
  u64 line_size_;
  std::size_t capacity_;
  ThreadPlaces places_;
  std::pmr::unsynchronized_pool_resource pool_;  // forgotten lines make way for new ones
  std::pmr::unordered_map<Key, SharedLine, KeyHash> lines_{&pool_};
  std::size_t size_ = 0;
  u32 run_ = 0;
  std::vector<Input> inputs_{1};
  Tally whole_;
  bool saw_accesses_ = false;
  bool saw_writes_ = false;
  u64 forgotten_ = 0;
};

}  // namespace addrtop
