#pragma once

#include <map>

#include "formats/perf/aux_decoder.h"

namespace addrtop::flow {

// The bytes of a processor trace, from their place in a perf.data file until they are decoded.
class HeldTrace {
 public:
  // Whose buffer it is: a CPU's, or else a thread's.
  struct Owner {
    bool is_cpu;
    u32 id;

    auto operator<=>(const Owner&) const = default;
  };

  // Bytes within which nothing is missing.
  struct Piece {
    Bytes bytes;
    u64 earliest_time;  // 0 is unknown
    u64 flags;          // of PERF_RECORD_AUX
  };

  struct Rules {
    bool is_of_snapshots;  // so that a chunk may repeat the end of the last
    bool restarts_after_each_notice;
  };

  explicit HeldTrace(const Rules& rules) : rules_(rules) {}

  // Takes the kernel's records about the buffers. These three throw Malformed.
  void absorb(const perf_event_attr& attr, const perf::Record& record);
  void begin_chunk(const perf::AuxChunk& chunk);
  void add_data(Bytes bytes);

  [[nodiscard]] std::size_t size() const { return size_; }
  // How often a buffer was full, so that some of the trace was not stored.
  [[nodiscard]] u64 gaps() const { return gaps_; }

  // All that is held, valid until the next change.
  std::map<Owner, std::vector<Piece>> pieces();
  // The chunk that was begun last can still be added to.
  void clear();

 private:
  struct Run {
    u64 position;
    std::vector<std::byte> bytes{};
  };
  struct Notice {
    u64 end;
    u64 flags;
    u64 earliest_time;
  };
  struct Notices {
    std::vector<Notice> list;
    u64 latest_time = 0;
  };

  static void join_snapshots(std::vector<Run>& runs);
  void cut(const Run& run, const std::vector<Notice>& notices, std::vector<Piece>& pieces) const;

  Rules rules_;
  std::map<Owner, std::vector<Run>> runs_;
  // A notice comes before the chunks that tell whether buffers are per CPU, so it is kept both
  // ways.
  std::map<Owner, Notices> notices_;
  Owner open_{};
  std::size_t size_ = 0;
  u64 notice_count_ = 0;
  u64 gaps_ = 0;
};

}  // namespace addrtop::flow
