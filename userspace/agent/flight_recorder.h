#pragma once

#include "agent/cpu_speeds.h"
#include "agent/introducer.h"
#include "agent/spool_folder.h"
#include "formats/bytes.h"
#include "rings/io_loop.h"

namespace addrtop::agent {

// Tells the flight recorders of all sources to write. Any thread may use it.
class FlightAlarm {
 public:
  FlightAlarm(u64 pause, SpoolFigures& figures) : pause_(pause), figures_(figures) {}

  void on_signal() { ++figures_.signal_dumps; }
  void on_slow_samples(u64 count);
  // How many alarms there have been.
  [[nodiscard]] u64 count() const { return figures_.signal_dumps + figures_.trigger_dumps; }

 private:
  u64 pause_;
  SpoolFigures& figures_;
  std::atomic<u64> quiet_until_ = 0;
};

// The trigger in the source's unit; nothing if its latencies cannot be compared with that.
std::optional<u64> trigger_for(const RunInfo& info, const std::optional<Latency>& trigger);

// Keeps one source's last samples in memory, and writes them after an alarm. It takes its input as
// an Introducer does.
class FlightRecorder final : public Sink {
 public:
  FlightRecorder(const FlightSettings& settings, FlightAlarm& alarm, SpoolFolder& folder,
                 rings::IoLoop& loop, const RunInfo& info, Roster& roster, CpuSpeeds& speeds,
                 Notify log);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  // Names are told once in each half, so the older half can be dropped whole.
  struct Half final : Sink {
    void on_samples(SampleBatch batch) override;
    void on_process_event(const ProcessEvent& event) override;
    [[nodiscard]] u64 size() const { return sample_bytes + packed_bytes + events.size(); }
    void tell_events(Sink& sink) const;

    u64 start_time = 0;
    std::deque<SampleBuffer> blocks;  // one buffer would need twice the memory as it grows
    u64 sample_bytes = 0;
    // Older events are compressed: the mappings of one large process would fill a half.
    std::vector<std::vector<std::byte>> packed_events;
    u64 packed_bytes = 0;
    ByteWriter events;
    ByteWriter scratch;
  };

  void begin_half(u64 time);
  void note_alarms(u64 time);
  void write(u64 alarm_time, const Totals& totals);

  FlightSettings settings_;
  std::optional<u64> trigger_;
  CpuSpeeds* speeds_;  // null where the trigger is in the unit of the samples
  FlightAlarm& alarm_;
  SpoolFolder& folder_;
  rings::IoLoop& loop_;
  const RunInfo& info_;
  Notify log_;
  Introducer introducer_;
  Half older_;
  Half newer_;
  std::deque<Checkpoint> checkpoints_{{}};  // from the last one before the window
  u64 alarms_heard_ = 0;
  std::optional<u64> alarm_time_;
  u64 earliest_write_ = 0;
};

}  // namespace addrtop::agent
