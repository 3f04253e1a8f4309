#include "capture/stages/kernel_typing.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>
#include <unordered_set>

#include "capture/stages/kernel_describer.h"
#include "model/clock.h"
#include "model/ip_role.h"

namespace addrtop {
namespace {

class KernelTyping final : public CaptureStage {
 public:
  KernelTyping(NameProbes& probes, u64 patience, bool is_sharded, Sink& next)
      : CaptureStage(next), probes_(probes), patience_(patience), is_sharded_(is_sharded) {}

  ~KernelTyping() override { stop(); }

 private:
  // On a host that leaves the thread no time, a run ends without its last answers.
  static constexpr std::chrono::milliseconds last_wait{500};
  // Rows of counts come just before their checkpoint, and most of their answers take microseconds.
  static constexpr std::chrono::milliseconds short_wait{2};

  struct Question {
    enum class Subject : u8 { access_at, access_before, per_cpu_data };

    Subject subject;
    u64 ip;
    u64 sample_time;
    u64 asked_at = now();
  };

  void on_samples(SampleBatch batch) override {
    if (is_of_one_process(batch)) return Stage::on_samples(batch);
    for (const Sample* sample : batch) {
      if (is_kernel_address(sample->ip | sample->addr)) notice(*sample);
    }
    if (!new_.empty()) ask();
    Stage::on_samples(batch);
  }

  void notice(const Sample& sample) {
    using enum Question::Subject;
    if (is_kernel_address(sample.addr) && !std::exchange(has_asked_for_data_, true))
      new_.push_back({per_cpu_data, 0, sample.time});
    // The timer's later samples at an ip may be accesses, though the first is none.
    const bool may_get_type =
        !obstacle_to_type(sample) || (is_sharded_ && at_recovery_of(&sample) != 0);
    if (!is_kernel_address(sample.ip) || !may_get_type) return;
    // Nearly every run has a copy to or from user memory. Those seldom have types, so they alone
    // are not worth reading BTF for.
    if (has(sample, AT_HAS_ADDR) && !is_kernel_address(sample.addr) && !thread_.joinable()) return;
    const bool is_end = ip_role(sample) == AT_IP_FOLLOWS;
    if (asked_.insert(2 * sample.ip + (is_end ? 1 : 0)).second)
      new_.push_back({is_end ? access_before : access_at, sample.ip, sample.time});
  }

  void ask() {
    const std::lock_guard lock(mutex_);
    if (!is_stopping_) open_.insert(open_.end(), new_.begin(), new_.end());
    new_.clear();
    changed_.notify_all();
    if (thread_.joinable() || is_stopping_) return;
    try {
      thread_ = std::thread([this] { work(); });
    } catch (const std::system_error&) {
      give_up();
    }
  }

  // The caller holds the lock.
  void give_up() {
    is_stopping_ = true;
    open_.clear();
    changed_.notify_all();
  }

  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::lock_guard lock(mutex_);
      give_up();
    }
    thread_.join();
  }

  void work() {
    ::pthread_setname_np(::pthread_self(), "addrtop-kernel");
    try {
      if (const auto describer = KernelDescriber::open(probes_, [this] { return !is_stopping_; }))
        answer_with(*describer);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the samples say `kernel`.
    }
    const std::lock_guard lock(mutex_);
    give_up();
  }

  void answer_with(KernelDescriber& describer) {
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return is_stopping_ || !open_.empty(); });
      if (is_stopping_) return;
      const Question question = open_.front();
      lock.unlock();
      std::vector<ProcessEvent> events;
      if (question.subject == Question::Subject::per_cpu_data) {
        describer.describe_per_cpu_data(events);
      } else {
        describer.describe_access(question.ip, question.subject == Question::Subject::access_before,
                                  events);
      }
      lock.lock();
      if (is_stopping_) return;
      answers_.insert(answers_.end(), events.begin(), events.end());
      open_.pop_front();
      if (open_.empty()) changed_.notify_all();
    }
  }

  // Returns the time of the earliest sample that still waits.
  u64 pass_on_answers(std::chrono::milliseconds longest_wait) {
    if (!thread_.joinable()) return end_of_time;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, longest_wait, [this] { return open_.empty(); });
    const u64 time = now();
    u64 earliest = end_of_time;
    for (const Question& question : open_) {
      if (question.asked_at + patience_ > time) earliest = std::min(earliest, question.sample_time);
    }
    const std::vector<ProcessEvent> answers = std::exchange(answers_, {});
    lock.unlock();
    for (const ProcessEvent& event : answers) Stage::on_process_event(event);
    return earliest;
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    const u64 last_free = std::max<u64>(pass_on_answers(short_wait), 1) - 1;
    settled_ = std::max(settled_, std::min(checkpoint.settled_time, last_free));
    Stage::on_checkpoint({checkpoint.totals, settled_});
  }

  void on_end(const Outcome& outcome) override {
    pass_on_answers(last_wait);
    stop();
    Stage::on_end(outcome);
  }

  NameProbes& probes_;
  u64 patience_;
  bool is_sharded_;
  std::unordered_set<u64> asked_;  // twice the ip, plus 1 for the instruction before it
  bool has_asked_for_data_ = false;
  std::vector<Question> new_;
  u64 settled_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Question> open_;
  std::vector<ProcessEvent> answers_;
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;  // started by the first question
};

}  // namespace

std::unique_ptr<CaptureStage> make_kernel_typing(NameProbes& probes, u64 patience, bool is_sharded,
                                                 Sink& next) {
  return std::make_unique<KernelTyping>(probes, patience, is_sharded, next);
}

}  // namespace addrtop
