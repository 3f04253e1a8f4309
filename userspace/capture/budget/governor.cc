#include "capture/budget/governor.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace addrtop {
namespace {

constexpr double one_second = 1e9;
constexpr u64 update_period = 200'000'000;
// Merely waiting for samples costs us something, which no share of an idle target would cover.
constexpr double least_target_cpus = 0.5;
// In time at the full budget. With what a second earns, the first savings make a second's budget.
constexpr double first_savings = (1 - aimed_part_of_budget) * one_second;
constexpr double most_savings = one_second;
constexpr double most_debt = 10 * one_second;
// In ns: about what a sample takes to name if its mapping is new.
constexpr double most_sample_cost = 10'000;

}  // namespace

void Budget::Governor::Account::earn(double amount, double share, double cpus) {
  const double full_rate = share * std::max(cpus, 1.0);
  balance = std::clamp(balance + amount, -most_debt * full_rate, most_savings * full_rate);
}

double Budget::Governor::Account::spendable(double repayment_time) const {
  return income + balance / repayment_time;
}

Budget::Governor::Governor(Budget& budget)
    : budget_(budget), sample_cost_(budget.is_watched ? most_sample_cost : 0) {}

void Budget::Governor::join(Claim& claim) {
  claims_.push_back(&claim);
  if (claims_.size() > 1) return;
  started_at_ = updated_at_ = now();
  target_time_ = claim.target_time();
  own_time_ = now(CLOCK_PROCESS_CPUTIME_ID);
  hits_ = whole_ = {first_savings * budget_.share, aimed_part_of_budget * budget_.share};
  // Until it shows otherwise, the target keeps one CPU busy.
  recent_ = {.time = one_second / 50, .target = one_second / 50};
}

void Budget::Governor::leave(Claim& claim) {
  const bool told_the_time = !claims_.empty() && claims_.front() == &claim;
  std::erase(claims_, &claim);
  if (told_the_time) target_time_ = end_of_time;
}

void Budget::Governor::charge(u64 cost) {
  budget_.interrupt_ns += cost;
  hits_.balance -= static_cast<double>(cost);
  whole_.balance -= static_cast<double>(cost);
  recent_.hits += static_cast<double>(cost);
}

u64 Budget::Governor::charge_bystanders(u64 cost) {
  constexpr double least_part = 0.002;
  const auto counted = static_cast<u64>(static_cast<double>(cost) *
                                        std::max(least_part, hits_.income / whole_.income));
  charge(counted);
  budget_.interrupt_ns += cost - counted;
  whole_.balance -= static_cast<double>(cost - counted);
  return counted;
}

// The whole account gets the real figure, from our CPU clock.
u64 Budget::Governor::charge_samples(u64 count) {
  const double cost = static_cast<double>(count) * sample_cost_;
  hits_.balance -= cost;
  recent_.samples += static_cast<double>(count);
  return static_cast<u64>(cost);
}

// Bystanders' announcements count too, so these are not set against the target's real time.
void Budget::Governor::charge_announcements(u64 count) {
  // In ns, with our hooks on a task's birth and end. It is a round figure for a virtual machine.
  constexpr u64 cost_of_announcement = 500;
  const u64 cost = count * cost_of_announcement;
  budget_.interrupt_ns += cost;
  whole_.balance -= static_cast<double>(cost);
  recent_.consumer += static_cast<double>(cost);
}

void Budget::Governor::update(u64 time, bool is_urgent) {
  if (time <= updated_at_ || (!is_urgent && time < updated_at_ + update_period)) return;
  const auto advance = [](u64& clock, u64 reading) {
    return reading - std::min(reading, std::exchange(clock, reading));
  };
  const auto elapsed = static_cast<double>(advance(updated_at_, time));
  const u64 target_ns = advance(target_time_, claims_.front()->target_time());
  const u64 own_ns = advance(own_time_, now(CLOCK_PROCESS_CPUTIME_ID));
  budget_.target_ns += target_ns;
  consumer_ns_ += own_ns;

  const double aim = aimed_part_of_budget * budget_.share;
  const auto target = static_cast<double>(target_ns);
  const auto own = static_cast<double>(own_ns);
  const double earned = aim * std::max(target, least_target_cpus * elapsed);
  const double fading = std::exp(-elapsed / one_second);
  // Work that is done once, such as reading a binary, is a debt and not a rate.
  recent_ = {recent_.time * fading + elapsed,
             recent_.target * fading + target,
             recent_.hits * fading,
             recent_.consumer * fading + std::min(own, earned),
             recent_.all_own_work * fading + own,
             recent_.samples * fading};
  // Samples that only go to a file cost too little to matter.
  if (budget_.is_watched)
    sample_cost_ =
        std::min(most_sample_cost, (recent_.consumer + most_sample_cost) / (recent_.samples + 1));
  const double cpus = recent_.target / recent_.time;
  hits_.income = aim * cpus;
  whole_.income = aim * std::max(cpus, least_target_cpus);
  hits_.earn(aim * target, budget_.share, cpus);
  whole_.earn(earned - own, budget_.share, cpus);

  const double for_hits = std::max(hits_.spendable(2 * one_second), hits_.income / 4);
  const double hits_part =
      (recent_.hits + recent_.samples * sample_cost_ + 1) / (recent_.hits + recent_.consumer + 1);
  share_out(std::clamp(whole_.spendable(4 * one_second) * hits_part, least_allowance(), for_hits));
}

bool Budget::Governor::is_filled() const {
  return aimed_part_of_budget * recent_.consumer > recent_.time * whole_.income;
}

// Where our own work fills the budget, less than a quarter for hits would save next to nothing.
// Work that is far over it is most often that of following a new process for each sample.
double Budget::Governor::least_allowance() const {
  const double excess = recent_.all_own_work / (2 * one_second * whole_.income);
  // A target that uses little CPU time has too few samples to be the cause, and none to spare.
  const double least_for_one_cpu = aimed_part_of_budget * budget_.share / 16;
  const double quarter = hits_.income / 4;
  return std::max(quarter / std::clamp(excess, 1.0, 4.0), std::min(quarter, least_for_one_cpu));
}

// Evenly, except that what one does not need goes to the others.
void Budget::Governor::share_out(double allowance) {
  std::vector<Claim*> claims = claims_;
  std::ranges::sort(claims, {}, &Claim::demand);
  auto left = static_cast<double>(claims.size());
  for (Claim* claim : claims) {
    claim->allowance = allowance / left--;
    allowance -= std::min(claim->allowance, claim->demand);
  }
}

std::string Budget::Governor::describe_cost() const {
  const auto target = static_cast<double>(budget_.target_ns);
  const double least = least_target_cpus * static_cast<double>(updated_at_ - started_at_);
  const double percent = 100 / std::max({target, least, 1.0});
  const double hits = static_cast<double>(budget_.interrupt_ns) * percent;
  const double consumer = static_cast<double>(consumer_ns_) * percent;
  return fmt::format(
      "{:.2f}% of {} ({:.2f}% in the target, {:.2f}% in addrtop)", hits + consumer,
      target < least ? "half a CPU, since the target used less" : "the target's CPU time", hits,
      consumer);
}

}  // namespace addrtop
