#include "capture/stages/usage_meter.h"

#include <unordered_map>

#include "model/clock.h"
#include "system/pages.h"
#include "system/procfs.h"
#include "system/scheduling.h"

namespace addrtop {
namespace {

// A process is read at once, then after ever longer pauses. Without new samples the pauses grow on,
// until it is forgotten.
constexpr u64 first_usage_pause = 10'000'000;
constexpr u64 busy_usage_pause = ns_per_second;
constexpr u64 last_usage_pause = 8 * ns_per_second;
// A reading costs as much as this many samples, so a process with fewer gets none.
constexpr u64 samples_for_reading = 10;
constexpr std::size_t readings_at_checkpoint = 16;
constexpr std::size_t most_metered = 4096;

class UsageMeter final : public CaptureStage {
 public:
  using CaptureStage::CaptureStage;

 private:
  struct Metered {
    u64 samples = 0;  // since the last reading
    u64 due = 0;
    u64 pause = 0;  // 0 before the first reading
  };

  void on_samples(SampleBatch batch) override {
    if (is_of_one_process(batch)) {
      count(batch[0]->pid, batch.size());
    } else {
      for (auto next = batch.begin(); next != batch.end();) {
        const u32 pid = (*next)->pid;
        u64 samples = 0;
        for (; next != batch.end() && (*next)->pid == pid; ++next) samples += count_of(**next);
        count(pid, samples);
      }
    }
    if (!batch.empty()) time_ = std::max(time_, batch.back()->time);
    Stage::on_samples(batch);
  }

  void count(u32 pid, u64 samples) {
    if (processes_.size() == most_metered) processes_.clear();
    if (pid != 0) processes_[pid].samples += samples;
  }

  void on_process_event(const ProcessEvent& event) override {
    if (event.kind == ProcessEvent::Kind::exit && event.pid == event.tid)
      processes_.erase(event.pid);
    Stage::on_process_event(event);
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    time_ = std::max(time_, checkpoint.settled_time + 1);
    const u64 time = now();
    std::size_t readings = 0;
    for (auto entry = processes_.begin();
         entry != processes_.end() && readings < readings_at_checkpoint;) {
      Metered& process = entry->second;
      const bool is_busy = process.samples >= samples_for_reading;
      if (time < process.due || (process.pause == 0 && !is_busy)) {
        ++entry;
        continue;
      }
      ++readings;
      const u64 longer = std::max(first_usage_pause, 2 * process.pause);
      const u64 pause = is_busy ? std::min(longer, busy_usage_pause) : longer;
      process = {0, time + pause, pause};
      entry = tell(entry->first) && pause <= last_usage_pause ? std::next(entry)
                                                              : processes_.erase(entry);
    }
    Stage::on_checkpoint(checkpoint);
  }

  void on_end(const Outcome& outcome) override {
    for (const auto& [pid, process] : processes_) {
      if (process.pause != 0 || process.samples >= samples_for_reading) tell(pid);
    }
    Stage::on_end(outcome);
  }

  // Returns false if the process is gone.
  bool tell(u32 pid) {
    const auto memory = memory_status(pid);
    const auto status = process_status(pid);
    const auto cpu_time = cpu_time_of_process(pid);
    if (!memory || !status || !cpu_time) return false;
    Stage::on_process_event(ProcessUsage{.resident = memory->resident,
                                         .cpu_ns = *cpu_time,
                                         .minor_faults = status->minor_faults,
                                         .refuses_huge_pages = memory->refuses_huge_pages}
                                .as_event(pid, time_));
    return true;
  }

  std::unordered_map<u32, Metered> processes_;
  u64 time_ = 0;  // the latest that is known on the samples' clock
};

}  // namespace

std::unique_ptr<CaptureStage> make_usage_meter(Sink& next) {
  return std::make_unique<UsageMeter>(next);
}

}  // namespace addrtop
