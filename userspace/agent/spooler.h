#pragma once

#include "agent/introducer.h"
#include "agent/spool_file.h"

namespace addrtop::agent {

// Writes one source as a series of recordings. It takes its input as an Introducer does, and no
// failure of the disk leaves it.
class Spooler final : public Sink {
 public:
  Spooler(SpoolFolder& folder, rings::IoLoop& loop, const RunInfo& info, Roster& roster)
      : folder_(folder), loop_(loop), info_(info), introducer_(roster) {}

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  template <typename Write>
  void if_open(const Write& write);
  void open(u64 time);
  void close(const Outcome& outcome);

  SpoolFolder& folder_;
  rings::IoLoop& loop_;
  const RunInfo& info_;
  Introducer introducer_;
  std::unique_ptr<SpoolFile> file_;  // none until there is a sample for it
  u64 closing_time_ = 0;
  Totals totals_;
  Totals written_;  // the totals at the end of the last file
};

}  // namespace addrtop::agent
