#pragma once

#include <memory>
#include <string>

#include "capture/allocs/allocator.h"
#include "rings/bpf_ring.h"

struct allocs_bpf;

namespace addrtop::allocs {

// The BPF object behind the probes.
class ProbePrograms {
 public:
  ProbePrograms(u64 min_size, std::optional<std::size_t> ring_size);
  ProbePrograms(const ProbePrograms&) = delete;
  ProbePrograms& operator=(const ProbePrograms&) = delete;
  ~ProbePrograms();

  // The probes fire in the address space of thread `anchor`, for as long as that thread lives, and
  // their records have `pid`. The links are in the best order for closing. Any thread may call it.
  [[nodiscard]] std::vector<rings::UniqueFd> attach(int file, std::span<const Probe> probes,
                                                    u32 anchor, u32 pid) const;

  [[nodiscard]] rings::BpfRing& ring() { return *ring_; }
  [[nodiscard]] u64 hits() const;
  [[nodiscard]] u64 lost_starts() const;
  [[nodiscard]] u64 lost_ends() const;
  // Whether a thread is at this address while the kernel handles a probe, or just after that.
  [[nodiscard]] bool is_at_probe(u64 user_ip, bool is_in_kernel) const;
  // The time of the first end that was lost since the last call.
  std::optional<u64> take_loss_time();

 private:
  [[nodiscard]] rings::UniqueFd attach_event(const std::string& path, const Probe& probe,
                                             u32 anchor, u32 pid) const;
  [[nodiscard]] rings::UniqueFd attach_multi(const std::string& path, std::span<const Probe> probes,
                                             u32 anchor, u32 pid) const;

  std::unique_ptr<allocs_bpf, void (*)(allocs_bpf*)> skeleton_;
  std::optional<rings::BpfRing> ring_;
  u32 event_type_;
  bool has_multi_links_ = false;
};

}  // namespace addrtop::allocs
