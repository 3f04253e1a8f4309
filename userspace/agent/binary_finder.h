#pragma once

#include <unordered_map>

#include "agent/roster.h"
#include "agent/spool_binaries.h"
#include "model/sink.h"

namespace addrtop::agent {

// Hands the binaries of the processes that have samples to the spool. Samples and events come in
// time order, with the roster kept in step.
class BinaryFinder final : public Sink {
 public:
  BinaryFinder(SpoolBinaries& binaries, Roster& roster) : binaries_(binaries), roster_(roster) {}

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;

 private:
  void look_at(u32 pid);
  // Returns false if the binary should be tried again.
  bool hand_over(const WantedBinary& identity, u32 pid, const Mapping& mapping);

  SpoolBinaries& binaries_;
  Roster& roster_;
  // What has been dealt with since the leases were last due.
  std::unordered_map<u32, u64> lives_;      // by pid
  std::set<std::string, std::less<>> ids_;  // the own names of the copies
  AddressSpace last_complete_;  // its binaries are all handed over, so a fork needs little looking
  Cadence renewals_{SpoolBinaries::lease};
};

}  // namespace addrtop::agent
