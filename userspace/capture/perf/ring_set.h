#pragma once

#include <map>

#include "events/event_spec.h"
#include "model/error.h"
#include "rings/io_loop.h"
#include "rings/perf_ring.h"

namespace addrtop {

// A refusal to lock a ring's memory, after which smaller rings might do.
struct RingRefusal : Error {
  explicit RingRefusal(Error error) : Error(std::move(error)) {}
};

RingRefusal cannot_lock_memory(const std::system_error& error);
rings::PerfRing map_ring(rings::UniqueFd event, std::size_t size);

// One perf ring for each CPU, into which the events on that CPU write.
class RingSet {
 public:
  // Adds a ring that belongs to an idle event of our own, so it outlives any task and any attempt
  // to attach. It wakes its reader when a quarter full, unless `holder` has a watermark.
  void add(EventSpec holder, u32 cpu, std::size_t size);
  // Adds the ring of `event`, which is open on `cpu`.
  rings::PerfRing& add_own_ring_of(int event, u32 cpu, std::size_t size);

  // Sends the records of `event` to the ring of `cpu`. A CPU without a ring gets one like the last
  // that add() made.
  void connect(int event, u32 cpu);
  // Has `loop` watch all rings, those that are added later too.
  void watch(rings::IoLoop& loop, std::uint32_t tag) const;

  [[nodiscard]] std::map<u32, rings::PerfRing>& by_cpu() { return rings_; }

 private:
  rings::PerfRing& keep(u32 cpu, rings::PerfRing ring);

  std::map<u32, rings::PerfRing> rings_;
  EventSpec holder_;
  std::size_t size_ = 0;
  mutable rings::IoLoop* loop_ = nullptr;
  mutable std::uint32_t tag_ = 0;
};

// The size of a perf ring: what the user asked for, or the default for this many CPUs, within what
// this user may lock.
std::size_t perf_ring_size(std::optional<std::size_t> asked, std::size_t cpus,
                           std::size_t rings_per_cpu);

}  // namespace addrtop
