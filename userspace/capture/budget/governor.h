#pragma once

#include "capture/capture.h"
#include "model/clock.h"

namespace addrtop {

// Keeps the accounts of a budget, and shares it out among its captures. Rates are in CPUs.
struct Budget::Governor {
  // One capture's part of the budget.
  struct Claim {
    std::function<u64()> target_time;  // the target's CPU time so far
    double demand = 0;                 // what its hits would cost without pauses
    double allowance = 0;
  };

  explicit Governor(Budget& budget);

  void join(Claim& claim);
  void leave(Claim& claim);

  // Books time that was taken from the target.
  void charge(u64 cost);
  // Books time that was taken from others on the target's CPUs. Returns the part of it that counts
  // against allowances, which is small for an idle target: its own time would pay for no slice.
  u64 charge_bystanders(u64 cost);
  // Books our own work on samples ahead of time, since naming them comes a second later. Returns
  // what it is expected to take.
  u64 charge_samples(u64 count);
  // Books the kernel's work to announce mappings and tasks, which fewer samples do not lessen.
  void charge_announcements(u64 count);
  // Reads the clocks and sets the allowances, if that is due or `is_urgent`.
  void update(u64 time, bool is_urgent);

  // Whether the savings are spent, which let short bursts pass whole.
  [[nodiscard]] bool is_in_debt() const { return hits_.balance < 0 || whole_.balance < 0; }
  // Whether the steady costs that fewer samples do not lessen take all of the budget.
  [[nodiscard]] bool is_filled() const;
  // What the whole cost may be.
  [[nodiscard]] double income() const { return whole_.income; }

  [[nodiscard]] std::size_t captures() const { return claims_.size(); }
  [[nodiscard]] bool is_last(const Claim& claim) const { return claims_.back() == &claim; }
  // The cost in words, as in "0.8% of the target's CPU time", since the first capture joined.
  [[nodiscard]] std::string describe_cost() const;

 private:
  struct Account {
    double balance = 0;  // ns
    double income = 0;

    void earn(double amount, double share, double cpus);
    [[nodiscard]] double spendable(double repayment_time) const;
  };
  // Sums in which the past fades.
  struct Recent {
    double time = 0;
    double target = 0;
    double hits = 0;
    double consumer = 0;
    double all_own_work = 0;  // with that which is done only once
    double samples = 0;
  };

  [[nodiscard]] double least_allowance() const;
  void share_out(double allowance);

  Budget& budget_;
  std::vector<Claim*> claims_;
  Account hits_;   // what hits and samples cost, against the time that the target really uses
  Account whole_;  // what the target pays, and all our own CPU time
  double sample_cost_ = 0;
  Recent recent_;
  u64 started_at_ = 0;
  u64 updated_at_ = 0;
  u64 target_time_ = 0;
  u64 own_time_ = 0;
  u64 consumer_ns_ = 0;
};

// The part of a budget to aim for, since calibration misses what a hit does to the target's caches.
constexpr double aimed_part_of_budget = 0.8;

}  // namespace addrtop
