#include "capture/marks/marks_capture.h"

#include <fmt/format.h>

#include <csignal>

#include "capture/marks/log_reader.h"
#include "capture/marks/offers.h"
#include "capture/perf/event_clock.h"
#include "capture/staged_capture.h"
#include "model/clock.h"
#include "model/text.h"
#include "model/units.h"
#include "system/process_trees.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

constexpr std::size_t most_logs = 4096;

// Those of a description such as "pid 1,2", with their children.
std::set<u32> named_processes(const std::string& target) {
  const auto words = split_list(target);
  std::vector<u32> pids;
  if (words.empty() || (words[0] != "pid" && words[0] != "tid")) return {};
  for (std::size_t i = 1; i < words.size() && parse_integer(words[i]); ++i)
    pids.push_back(process_of(static_cast<u32>(*parse_integer(words[i]))).value_or(0));
  std::erase(pids, 0);
  return words[0] == "pid" ? process_trees(pids) : std::set(pids.begin(), pids.end());
}

// A program's log shows among its mappings, and is read before each checkpoint is passed on.
class MarkedCapture final : public StagedCapture, private Sink {
 public:
  using StagedCapture::StagedCapture;

  void describe(RunInfo& info) override {
    const u64 before = now();
    StagedCapture::describe(info);
    const u64 start = info.start_time.value_or(before);
    has_perfs_clock_ = start < before || start > now() || info.source == "spe" ||
                       (info.source == "pebs" && info.path == "mmap");
    // Their mappings are told only at the first checkpoint, and they must keep history until then.
    for (const u32 pid : named_processes(info.target)) {
      for (const marks::FoundLog& log : marks::find_logs(pid)) add(pid, log.inode, log.file);
    }
  }

  void drain(Sink& sink) override {
    StagedCapture::drain(sink);
    read_logs();
  }

 private:
  struct Followed {
    marks::LogReader reader;
    bool is_over = false;  // at the last sweep
  };

  Sink& stage() override { return *this; }

  void on_samples(SampleBatch batch) override { onward().on_samples(batch); }

  void on_process_event(const ProcessEvent& event) override {
    onward().on_process_event(event);
    if (event.kind == ProcessEvent::Kind::mapping && event.name.starts_with(marks::mapping_name))
      follow(event.pid, event.inode);
  }

  void on_checkpoint(const Checkpoint& raw) override {
    read_logs();
    if (sweeps_.is_due(now())) sweep();
    Checkpoint checkpoint = raw;
    checkpoint.totals.lost_process_events += lost_ + unread_;
    onward().on_checkpoint(checkpoint);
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
    onward().on_end(outcome);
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
    for (auto& [inode, log] : logs_) lost_ += log.reader.read(clock_offset_, onward());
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
      const bool is_over = reader.birth() < youngest[reader.pid()] ||
                           (::kill(static_cast<pid_t>(reader.pid()), 0) != 0 && errno == ESRCH);
      // Only the second time, so that its last marks have been read.
      each = std::exchange(was_over, is_over) && is_over ? logs_.erase(each) : std::next(each);
    }
  }

  u64 opened_at_ = now();
  marks::Offers offers_;
  std::map<u64, Followed> logs_;  // by inode
  Cadence sweeps_{250'000'000};
  bool has_perfs_clock_ = false;
  std::optional<EventClock> perfs_clock_;
  Cadence calibrations_{40'000'000};
  u64 clock_offset_ = 0;
  u64 lost_ = 0;
  u64 unread_ = 0;
};

}  // namespace

std::unique_ptr<Capture> with_marks(std::unique_ptr<Capture> raw,
                                    const CaptureOptions& /*options*/) {
  return std::make_unique<MarkedCapture>(std::move(raw));
}

}  // namespace addrtop
