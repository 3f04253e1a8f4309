#pragma once

#include <atomic>
#include <deque>
#include <future>

#include "bpf/control.h"
#include "capture/bpf/ring_reader.h"
#include "rings/io_loop.h"

namespace addrtop {

class RingTable;

// The ring of one lane, with the smaller ones that it has outgrown. One thread reads it.
class LaneRing {
 public:
  LaneRing(RingTable& table, u32 lane, rings::BpfRing first);

  [[nodiscard]] u32 lane() const { return lane_; }
  [[nodiscard]] const rings::BpfRing& newest() const { return rings_.back(); }

  // From now on `loop` reports `tag` whenever drain() should be called.
  void watch(rings::IoLoop& loop, std::uint32_t tag);
  // Passes on the lane's samples so far, and returns how many. A reader that comes late gets a
  // larger ring for the next time.
  u64 drain(RingReader& reader, Sink& sink);

 private:
  friend class RingTable;

  static constexpr std::size_t most_rings = 3;

  void grow();

  RingTable& table_;
  u32 lane_;
  // A program may write to an outgrown ring until a grace period is over. Each is a quarter of the
  // next, so they are simply kept.
  std::deque<rings::BpfRing> rings_;
  BundlePlace place_;
  rings::IoLoop* loop_ = nullptr;
  std::uint32_t tag_ = 0;
  bool may_grow_ = true;
  std::future<void> installer_;  // last, since it uses the newest ring's descriptor
};

// The map in which the BPF programs find the ring of their lane, and those rings.
class RingTable {
 public:
  struct Sizes {
    std::size_t first;
    bool may_grow = false;
  };

  // Each of `lanes`, which are below `lane_limit`, gets a ring.
  RingTable(const std::vector<u32>& lanes, u32 lane_limit, Sizes sizes);

  [[nodiscard]] int fd() const { return map_.get(); }
  // They stay in place when another is added.
  [[nodiscard]] std::deque<LaneRing>& lanes() { return lanes_; }

  // No lane can be read before this. `states` has one for each lane below the limit.
  void find_bundles_in(std::span<const at_cpu> states) { states_ = states; }
  // Returns when the programs can find the constructor's rings.
  void await_rings();
  // Waits for the threads that install the rings, which end by themselves within milliseconds.
  void end_own_threads();
  // Gives a lane a ring, as the last of lanes(). Returns false if it has one already.
  bool add_lane(u32 lane);
  // Returns when every program that was running at the call has finished. Any thread may call it.
  void wait_for_programs() const;

 private:
  friend class LaneRing;

  bool reserve_growth(std::size_t bytes);

  std::size_t first_size_;
  std::span<const at_cpu> states_;
  u32 spare_slot_;  // no program reads it
  int first_ring_ = -1;
  std::atomic<std::size_t> room_to_grow_;
  rings::UniqueFd map_;
  std::deque<LaneRing> lanes_;  // after the map, which their threads use
};

}  // namespace addrtop
