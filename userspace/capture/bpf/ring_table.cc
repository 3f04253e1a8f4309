#include "capture/bpf/ring_table.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "capture/bpf/kernel_support.h"
#include "model/units.h"
#include "system/topology.h"

namespace addrtop {
namespace {

static_assert(sizeof(at_candidate) < rings::BpfRing::largest_record);

// It lies in the memory nearest to the CPU that fills it.
rings::BpfRing create_ring(std::size_t size, u32 lane) {
  bpf_map_create_opts options{};
  options.sz = sizeof options;
  options.map_flags = BPF_F_NUMA_NODE;
  options.numa_node = node_of_cpu(lane).value_or(~u32{0});
  const int fd =
      bpf_map_create(BPF_MAP_TYPE_RINGBUF, "addrtop_ring", 0, 0, static_cast<u32>(size), &options);
  if (fd >= 0) return {rings::UniqueFd(fd), size};
  if (fd != -ENOMEM && fd != -E2BIG) throw cannot_load_bpf(-fd);
  throw failure(fmt::format("cannot make a ring of {}: {}", format_size(size), errno_text(-fd)),
                "give a smaller --ring-size");
}

rings::UniqueFd create_map_of_rings(u32 slots, int some_ring) {
  bpf_map_create_opts options{};
  options.sz = sizeof options;
  options.inner_map_fd = static_cast<u32>(some_ring);
  const int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "rings", sizeof(u32), sizeof(u32),
                                slots, &options);
  if (fd < 0) throw cannot_load_bpf(-fd);
  return rings::UniqueFd(fd);
}

// An update takes effect at once, and then waits for a grace period.
void install_ring(int table, u32 slot, int ring) {
  const int result = bpf_map_update_elem(table, &slot, &ring, BPF_ANY);
  if (result != 0) throw cannot_load_bpf(-result);
}

}  // namespace

LaneRing::LaneRing(RingTable& table, u32 lane, rings::BpfRing first) : table_(table), lane_(lane) {
  rings_.push_back(std::move(first));
}

void LaneRing::watch(rings::IoLoop& loop, std::uint32_t tag) {
  for (const rings::BpfRing& ring : rings_) loop.watch(ring.fd(), tag);
  loop_ = &loop;
  tag_ = tag;
}

u64 LaneRing::drain(RingReader& reader, Sink& sink) {
  // The reader was woken at a quarter.
  const bool is_late = newest().free_bytes() < newest().size() / 8 * 5;
  reader.copy_open_bundle(table_.states_[lane_].bundle, place_);
  // Bundles must be read in order. Once a ring has a record, the older rings are complete, so the
  // newest is asked first.
  std::array<u64, most_rings> ends{};
  for (std::size_t index = rings_.size(); index-- != 0;) ends.at(index) = rings_[index].end();
  u64 samples = 0;
  for (std::size_t index = 0; index < rings_.size(); ++index)
    samples += reader.drain(rings_[index], ends.at(index), place_, sink);
  samples += reader.drain_open_bundle(place_, sink);
  if (is_late && may_grow_ && loop_ != nullptr) grow();
  return samples;
}

void LaneRing::grow() {
  const std::size_t size = std::min(4 * newest().size(), rings::largest_default_ring);
  may_grow_ = size > newest().size() && rings_.size() < most_rings && table_.reserve_growth(size);
  if (!may_grow_) return;
  try {
    loop_->watch(rings_.emplace_back(create_ring(size, lane_)).fd(), tag_);
    installer_ = std::async(std::launch::async, install_ring, table_.fd(), lane_, newest().fd());
  } catch (const std::runtime_error&) {
    may_grow_ = false;  // the programs stay with the ring that they have
  }
}

RingTable::RingTable(const std::vector<u32>& lanes, u32 lane_limit, Sizes sizes)
    : first_size_(sizes.first),
      spare_slot_(lane_limit),
      room_to_grow_(sizes.may_grow ? rings::default_ring_budget : 0) {
  for (const u32 lane : lanes) lanes_.emplace_back(*this, lane, create_ring(first_size_, lane));
  first_ring_ = lanes_[0].newest().fd();
  map_ = create_map_of_rings(spare_slot_ + 1, first_ring_);
  // With a thread each, the updates share one grace period, which nobody waits for.
  for (LaneRing& ring : lanes_) {
    ring.installer_ = std::async(std::launch::async | std::launch::deferred, install_ring, fd(),
                                 ring.lane(), ring.newest().fd());
  }
}

void RingTable::await_rings() {
  for (LaneRing& ring : lanes_) {
    for (u32 id = 0; bpf_map_lookup_elem(fd(), &ring.lane_, &id) != 0;) {
      if (ring.installer_.wait_for(std::chrono::microseconds(100)) == std::future_status::timeout)
        continue;
      ring.installer_.get();
      break;
    }
  }
}

void RingTable::end_own_threads() {
  for (LaneRing& ring : lanes_) ring.installer_ = {};
}

bool RingTable::add_lane(u32 lane) {
  if (std::ranges::count(lanes_, lane, &LaneRing::lane) != 0) return false;
  rings::BpfRing ring = create_ring(first_size_, lane);
  install_ring(fd(), lane, ring.fd());
  lanes_.emplace_back(*this, lane, std::move(ring));
  return true;
}

void RingTable::wait_for_programs() const {
  if (::syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0) return;
  // Hosts with nohz_full refuse that. Updating a map of maps waits too, but for an instant it
  // makes the kernel skip samples on this CPU.
  install_ring(fd(), spare_slot_, first_ring_);
}

bool RingTable::reserve_growth(std::size_t bytes) {
  std::size_t room = room_to_grow_;
  while (room >= bytes && !room_to_grow_.compare_exchange_weak(room, room - bytes)) {
  }
  return room >= bytes;
}

}  // namespace addrtop
