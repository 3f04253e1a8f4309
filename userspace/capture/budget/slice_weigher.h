#pragma once

#include <deque>
#include <unordered_map>

#include "bpf/ledger.h"
#include "capture/delivery/delivery.h"

namespace addrtop {

// Does on the mmap path what BPF does on the other: it drops the samples from outside the slices,
// and weighs the rest.
class SliceWeigher {
 public:
  explicit SliceWeigher(const DeliveryContext& context);

  void announce(const at_slice& slice);
  // The result lasts until the next call. Faults all pass, to be weighed when they are paired.
  SampleBatch pass(SampleBatch batch);

  // The slice that was last announced at `time`.
  [[nodiscard]] const at_slice& slice_at(u64 time) const;
  // A sample's weight, which is 0 outside the slices.
  u64 weigh(const Sample& sample);

  [[nodiscard]] Hits hits() const { return hits_; }
  [[nodiscard]] u64 dropped() const { return dropped_; }

 private:
  struct LastFault {
    u64 time = 0;
    bool is_open = false;
  };

  struct Account {
    at_ledger ledger{};
    u64 count = 0;  // the kernel's, as read after the slice that began at `counted_in`; 0 if the
                    // thread was gone
    std::optional<u64> counted_in;
  };

  void follow_fault(const Sample& sample);
  void read_fault_count(const Sample& sample);

  const SourcePlan& plan_;
  bool has_own_clock_;
  bool keeps_ledgers_;
  std::deque<at_slice> slices_;
  std::vector<at_slice_tally> tallies_;             // by CPU
  std::unordered_map<u32, LastFault> last_faults_;  // by thread
  std::unordered_map<u32, Account> accounts_;       // by thread
  SampleBuffer weighed_;
  Hits hits_;
  u64 dropped_ = 0;
};

}  // namespace addrtop
