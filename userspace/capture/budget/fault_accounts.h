#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "capture/budget/thinning.h"
#include "capture/delivery/members.h"
#include "model/sample.h"

namespace addrtop {

// What the kernel says of a process, or of a thread that is a target by itself.
struct FaultCount {
  u64 faults = 0;    // of its whole life, with those of its threads that have ended
  u64 birth = 0;     // on the samples' clock, to within a few ticks
  u64 life = 0;      // differs between those that have had one id
  u64 filtered = 0;  // the weights of its samples that BPF's filter has dropped
};

// Sets the weights of each process's samples against the kernel's count of its faults. A thread's
// ledger cannot do that for the faults after its last slice, nor for threads that no slice meets.
class FaultAccounts {
 public:
  struct Source {
    std::function<std::optional<FaultCount>(u32 id)> count_of;  // nothing once it is gone
    std::function<bool(u32 id)> exists;
    // Whether BPF's filter has dropped a sample.
    std::function<bool()> has_filtered = [] { return false; };
    // A count goes away with its process, and at most one of the next two makes up for that. The
    // first is Members::take_endings(), and the second counts the faults of the whole target.
    std::function<std::vector<Members::Ending>(bool waits)> take_endings{};
    std::function<u64()> total{};
    // Whether BPF's filter could have kept a sample of that process.
    std::function<bool(const Members::Ending&)> may_keep = [](const auto&) { return true; };
  };

  // Faults of one account that no sample stands for.
  struct Missed {
    u32 id;  // 0 for the pool
    u64 faults;
  };

  // `least_period` is that of a sample with a weight of one. With `has_filter`, nobody will call
  // take_missed().
  FaultAccounts(Source source, u64 least_period, bool has_filter)
      : source_(std::move(source)), least_period_(least_period), has_filter_(has_filter) {}

  // Call it just before the first sample, with those that are in the target then.
  void open(std::span<const u32> ids, u64 time);
  // Books a sample whose period is final. The id 0 has no account.
  void add_final(u32 id, const Sample& sample);
  // Books a sample whose period settle() will give.
  void add_held(u32 id, const Sample& sample);
  void note_exit(u32 id, u64 time);

  // Reads the counts that are due, or all that held samples need. Call it before settle().
  void review(u64 time, const std::optional<Thinning>& thinning, bool reads_all);
  [[nodiscard]] bool was_thinned_lately() const {
    return last_thinned_at_ != 0 && last_thinned_at_ + ns_per_second > time_;
  }
  // Takes the last counts, since later faults are no part of the run.
  void stop(u64 time, const std::optional<Thinning>& thinning);
  // The period of a held sample that has had `weight` so far. No sample after `horizon` is being
  // settled with it.
  u64 settle(u32 id, const Sample& sample, double weight, u64 horizon);
  // Forgets those that are gone, and what pauses cannot have caused, and reads the counts of those
  // that have no samples. Call it every few seconds.
  void tidy();
  // The faults that were counted in pauses and had no sample to go on, once all are settled.
  [[nodiscard]] u64 unplaced();
  // Shares unplaced() out among those that owe faults, and books them as paid.
  std::vector<Missed> take_missed();

 private:
  struct Account {
    u64 first_seen = 0;
    u64 samples = 0;
    bool stands_alone = false;  // its weights never stand for other processes

    u64 held_samples = 0;
    double held = 0;  // their weights
    u64 last_held_at = 0;
    std::optional<u64> thinned_since{};  // nothing while the held samples stand only for themselves
    double scale = 1;
    double carry = 0;  // what rounding has left

    double paid = 0;           // the count up to which faults are in final periods
    double paid_filtered = 0;  // the part of the count's filtered weights that is in `paid`

    std::optional<FaultCount> count{};
    u64 read_at = 0;
    double rate = 0;  // faults for each ns, between the last two readings
    u64 last_exit = 0;
    bool is_gone = false;
    bool has_ending = false;
    bool is_in_pool = false;      // its held samples are the pool's, at their weights times `scale`
    bool seemed_gone = false;     // at the last tidying
    bool is_count_stale = false;  // it went long after the last reading

    // From this time on, no reading has vouched for the weights.
    [[nodiscard]] u64 unread_since() const { return count ? read_at : first_seen; }
    // What its last count holds beyond the final periods.
    [[nodiscard]] double owed() const {
      return count ? static_cast<double>(count->faults) - paid : 0;
    }
    // The same, but 0 while held samples may still take it.
    [[nodiscard]] double debt() const { return is_count_stale || held_samples != 0 ? 0 : owed(); }
    [[nodiscard]] double unpaid_filtered() const {
      return count ? std::max(0.0, static_cast<double>(count->filtered) - paid_filtered) : 0;
    }
    // Has the held and the filtered samples share what is owed.
    void fit_scale();
    // Takes a sample off the held ones.
    void release(double weight);
  };

  void close_ended(bool is_last);
  void close(Account& account, const Members::Ending& ending);
  void move_to_pool(Account& account);
  void count_pool();
  [[nodiscard]] double debt_of_pool() const;
  Account& account_for(u32 id, const Sample& sample);
  [[nodiscard]] bool goes_by_count(const Account& account) const;
  [[nodiscard]] bool is_due(const Account& account) const;
  void read_count(u32 id, Account& account);
  void rescale(u32 id, Account& account);
  u64 pay(Account& account, double weight);
  void write_off(u32 id, Account& account);

  Source source_;
  u64 least_period_;
  bool has_filter_;
  std::unordered_map<u32, Account> accounts_;
  // The processes that ended before they went by their own counts. Most have no sample, so the
  // samples of the others share the faults of all.
  Account pool_{.count = FaultCount{}};
  double long_owed_by_pool_ = 0;  // at the last tidying
  double all_paid_ = 0;           // the part of Source::total() that is settled or written off
  u64 last_total_ = 0;
  u64 opened_at_ = 0;
  std::vector<u32> holders_;  // of held samples
  u64 time_ = 0;
  u64 stopped_at_ = end_of_time;
  Thinning last_thinning_;
  u64 last_thinned_at_ = 0;
};

}  // namespace addrtop
