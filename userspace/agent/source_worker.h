#pragma once

#include "agent/binary_finder.h"
#include "agent/flight_recorder.h"
#include "agent/meter.h"
#include "agent/spooler.h"
#include "pipeline/pipeline.h"

namespace addrtop::agent {

// What all workers share.
struct Commons {
  const Settings& settings;
  std::size_t sources;
  Board& board;
  SpoolFolder* spool;       // null for none
  SpoolBinaries* binaries;  // null without a spool
  FlightAlarm& alarm;
  MemberFinder& members;
  Notify log;
};

// All that happens to one source's samples after the rings. Names and the disk can be slow, so it
// happens on another thread.
class SourceWorker final : private Sink {
 public:
  SourceWorker(const Supply& supply, CpuSpeeds speeds, const Commons& commons);

  [[nodiscard]] Sink& entry() { return pipeline_.entry(); }
  // The totals, for after the end.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  static constexpr std::size_t longest_backlog = std::size_t{2} << 20;
  // On a quiet host, waking up is most of the cost.
  static constexpr u64 time_between_wakings = 225'000'000;

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;
  void take_totals(const Totals& totals);
  void clean_up();

  const RunInfo& info_;
  Commons commons_;
  Roster roster_{info_};
  CpuSpeeds speeds_;
  Meter meter_{info_, roster_, speeds_, commons_.settings.series, commons_.members};
  std::unique_ptr<rings::IoLoop> disk_loop_;
  std::vector<std::unique_ptr<Sink>> recorders_;
  Outcome outcome_;
  u64 next_checkpoint_ = 0;        // on the samples' clock
  Cadence postings_{450'000'000};  // each copies all series
  Cadence cleanings_{10 * ns_per_second};
  Cadence loss_warnings_{0};
  // The pipeline comes after all that its thread uses, so that it is destroyed first.
  Pipeline pipeline_;
};

}  // namespace addrtop::agent
