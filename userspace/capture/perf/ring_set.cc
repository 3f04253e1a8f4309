#include "capture/perf/ring_set.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "events/perf_event.h"
#include "rings/bpf_ring.h"
#include "system/privileges.h"

namespace addrtop {

RingRefusal cannot_lock_memory(const std::system_error& error) {
  return RingRefusal(failure(
      "cannot map a perf ring: " + error.code().message(),
      "lower --ring-size, raise ulimit -l or kernel.perf_event_mlock_kb, or grant CAP_IPC_LOCK"));
}

rings::PerfRing map_ring(rings::UniqueFd event, std::size_t size) {
  try {
    return {std::move(event), size};
  } catch (const std::system_error& error) {
    throw cannot_lock_memory(error);
  }
}

void RingSet::add(EventSpec holder, u32 cpu, std::size_t size) {
  holder.attr.watermark = 1;
  if (holder.attr.wakeup_watermark == 0) holder.attr.wakeup_watermark = static_cast<u32>(size / 4);
  keep(cpu,
       map_ring(open_event(holder, {.task = this_thread, .cpu = static_cast<int>(cpu)}), size));
  holder_ = std::move(holder);
  size_ = size;
}

rings::PerfRing& RingSet::add_own_ring_of(int event, u32 cpu, std::size_t size) {
  auto copy = rings::checked_fd(::fcntl(event, F_DUPFD_CLOEXEC, 0), "dup");
  return keep(cpu, map_ring(std::move(copy), size));
}

rings::PerfRing& RingSet::keep(u32 cpu, rings::PerfRing ring) {
  rings::PerfRing& kept = rings_.emplace(cpu, std::move(ring)).first->second;
  if (loop_ != nullptr) loop_->watch(kept.fd(), tag_);
  return kept;
}

void RingSet::connect(int event, u32 cpu) {
  if (!rings_.contains(cpu)) add(holder_, cpu, size_);
  control_event(event, PERF_EVENT_IOC_SET_OUTPUT, rings_.at(cpu).fd());
}

void RingSet::watch(rings::IoLoop& loop, std::uint32_t tag) const {
  for (const auto& [cpu, ring] : rings_) loop.watch(ring.fd(), tag);
  loop_ = &loop;
  tag_ = tag;
}

std::size_t perf_ring_size(std::optional<std::size_t> asked, std::size_t cpus,
                           std::size_t rings_per_cpu) {
  // Any user may lock 516 KiB for each CPU, of which the other rings take up to half.
  constexpr std::size_t always_allowed = std::size_t{128} << 10;
  std::size_t size = rings::default_ring_size(cpus);
  rlimit limit{};
  if (!current_privileges().ipc_lock && ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    size = std::min(size, std::max(always_allowed, std::bit_floor(limit.rlim_cur / 2 / cpus)));
  }
  return std::bit_ceil(
      std::max(asked.value_or(std::bit_floor(size / rings_per_cpu)), 2 * rings::page_size()));
}

}  // namespace addrtop
