#include "capture/marks/marks_stage.h"

#include <fmt/format.h>

#include <set>

#include "capture/marks/log_reader.h"
#include "capture/marks/offers.h"
#include "capture/perf/event_clock.h"
#include "model/clock.h"
#include "model/units.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

constexpr std::size_t most_logs = 4096;

// A program's log shows among its mappings, and is read before each checkpoint is passed on.
class MarksStage final : public CaptureStage {
 public:
  MarksStage(const Target& target, bool has_perfs_clock, Sink& next)
      : CaptureStage(next), next_(next), has_perfs_clock_(has_perfs_clock) {
    if (target.ids().empty()) return;
    // The mappings of named processes are told only at the first checkpoint, and their logs must
    // keep history until then.
    const std::vector<u32> pids = target.processes();
    for (const u32 pid : std::set(pids.begin(), pids.end())) {
      for (const marks::FoundLog& log : marks::find_logs(pid)) add(pid, log.inode, log.file);
    }
  }

  void poll() override { read_logs(); }
  [[nodiscard]] bool has_input() const override { return !logs_.empty(); }

 private:
  struct Followed {
    marks::LogReader reader;
    bool is_over = false;  // at the last sweep
  };

  void on_process_event(const ProcessEvent& event) override {
    Stage::on_process_event(event);
    if (event.kind == ProcessEvent::Kind::mapping && event.name.starts_with(marks::mapping_name))
      follow(event.pid, event.inode);
  }

  void on_checkpoint(const Checkpoint& raw) override {
    read_logs();
    if (sweeps_.is_due(now())) sweep();
    Checkpoint checkpoint = raw;
    checkpoint.totals.lost_process_events += lost_ + unread_;
    Stage::on_checkpoint(checkpoint);
  }

  void on_end(const Outcome& raw) override {
    read_logs();
    Outcome outcome = raw;
    outcome.totals.lost_process_events += lost_ + unread_;
    if (lost_ != 0) {
      outcome.warnings.push_back(
          fmt::format("at least {} marks were lost, so some samples lack their region or range; "
                      "mark less often",
                      format_count(lost_)));
    }
    if (unread_ != 0) {
      outcome.warnings.push_back(
          fmt::format("the marks of {} processes could not be read: they were gone too soon, are "
                      "another user's, or have closed the library's descriptor",
                      format_count(unread_)));
    }
    Stage::on_end(outcome);
  }

  void follow(u32 pid, u64 inode) {
    if (logs_.contains(inode) || add(pid, inode, offers_.take(inode))) return;
    for (const marks::FoundLog& log : marks::find_logs(pid)) {
      if (log.inode == inode && add(pid, inode, log.file)) return;
    }
    ++unread_;
  }

  bool add(u32 pid, u64 inode, const rings::UniqueFd& file) {
    if (logs_.size() == most_logs) return false;
    auto reader = marks::LogReader::open(file, pid, opened_at_);
    if (reader && !reader->is_of_another_process())
      logs_.try_emplace(inode, Followed{std::move(*reader)});
    return reader.has_value();
  }

  void read_logs() {
    if (logs_.empty()) return;
    if (has_perfs_clock_ && (!perfs_clock_ || calibrations_.is_due(now()))) calibrate();
    for (auto& [inode, log] : logs_) lost_ += log.reader.read(clock_offset_, next_);
  }

  // The two clocks drift apart. Perf's is read a little early, so the largest offset is the best.
  void calibrate() {
    if (!perfs_clock_) perfs_clock_.emplace(true);
    auto best = std::numeric_limits<std::int64_t>::min();
    for (int attempt = 0; attempt < 3; ++attempt) {
      const u64 perfs_time = perfs_clock_->now();
      best = std::max(best, static_cast<std::int64_t>(perfs_time - now()));
    }
    clock_offset_ = static_cast<u64>(best);
  }

  // A log is over when its process is gone, or has a younger one since an exec.
  void sweep() {
    offers_.refresh();
    std::unordered_map<u32, u64> youngest;
    for (const auto& [inode, log] : logs_)
      youngest[log.reader.pid()] = std::max(youngest[log.reader.pid()], log.reader.birth());
    for (auto each = logs_.begin(); each != logs_.end();) {
      auto& [reader, was_over] = each->second;
      const bool is_over = reader.birth() < youngest[reader.pid()] || !task_exists(reader.pid());
      // Only the second time, so that its last marks have been read.
      each = std::exchange(was_over, is_over) && is_over ? logs_.erase(each) : std::next(each);
    }
  }

  Sink& next_;
  u64 opened_at_ = now();
  marks::Offers offers_;
  std::map<u64, Followed> logs_;  // by inode
  Cadence sweeps_{250'000'000};
  bool has_perfs_clock_;
  std::optional<EventClock> perfs_clock_;
  Cadence calibrations_{40'000'000};
  u64 clock_offset_ = 0;
  u64 lost_ = 0;
  u64 unread_ = 0;
};

}  // namespace

std::unique_ptr<CaptureStage> make_marks_stage(const Target& target, bool has_perfs_clock,
                                               Sink& next) {
  return std::make_unique<MarksStage>(target, has_perfs_clock, next);
}

}  // namespace addrtop
