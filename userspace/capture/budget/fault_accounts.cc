#include "capture/budget/fault_accounts.h"

#include <algorithm>
#include <cmath>

namespace addrtop {
namespace {

// Until a process has this many samples, their weights also stand for processes that have none.
constexpr u64 samples_by_time = 64;

}  // namespace

// A stale count is only a least one, and the samples may know of more.
void FaultAccounts::Account::fit_scale() {
  if (count)
    scale =
        std::max(is_count_stale ? 1.0 : 0.0, owed() / (std::max(held, 1.0) + unpaid_filtered()));
}

void FaultAccounts::Account::release(double weight) {
  held -= weight;
  if (--held_samples != 0) return;
  held = 0;
  scale = 1;
  thinned_since.reset();
}

void FaultAccounts::open(std::span<const u32> ids, u64 time) {
  opened_at_ = time_ = time;
  close_ended(false);
  if (source_.total) all_paid_ = static_cast<double>(source_.total());
  for (const u32 id : ids) {
    const auto count = source_.count_of(id);
    if (!count) continue;
    Account& account = accounts_[id];
    account.stands_alone = ids.size() == 1;
    account.count = count;
    account.read_at = time;
    account.paid = static_cast<double>(count->faults);
  }
}

FaultAccounts::Account& FaultAccounts::account_for(u32 id, const Sample& sample) {
  Account& account = accounts_[id];
  if (account.is_gone && account.held_samples == 0 && sample.time > account.read_at) account = {};
  if (account.samples++ == 0) account.first_seen = sample.time;
  return account;
}

void FaultAccounts::add_final(u32 id, const Sample& sample) {
  const auto period = static_cast<double>(sample.period);
  all_paid_ += period;
  if (id == 0) return;
  Account& account = account_for(id, sample);
  (account.is_in_pool ? pool_ : account).paid += period;
}

void FaultAccounts::add_held(u32 id, const Sample& sample) {
  Account& account = account_for(id, sample);
  if (account.held_samples++ == 0) holders_.push_back(id);
  account.held += static_cast<double>(sample.period);
  if (account.is_in_pool) {
    pool_.held += account.scale * static_cast<double>(sample.period);
    ++pool_.held_samples;
  }
  account.last_held_at = std::max<u64>(account.last_held_at, sample.time);
  if (!account.thinned_since &&
      (sample.period > least_period_ || account.unread_since() <= last_thinned_at_))
    account.thinned_since = sample.time;
}

void FaultAccounts::note_exit(u32 id, u64 time) {
  const auto account = accounts_.find(id);
  if (account != accounts_.end())
    account->second.last_exit = std::max(account->second.last_exit, time);
}

// A process that lives for less than two rounds may be missed altogether. Those that are not must
// keep their weights by time, which make up for that.
bool FaultAccounts::goes_by_count(const Account& account) const {
  if (account.is_gone) return false;
  if (account.stands_alone) return true;
  return account.samples >= samples_by_time &&
         (account.count || account.first_seen < last_thinning_.since ||
          account.first_seen + 2 * last_thinning_.round <= time_);
}

// The count goes away with its process. So that of a busy one is read often enough for its last
// faults to be a small part of all.
bool FaultAccounts::is_due(const Account& account) const {
  constexpr u64 shortest_pause = 40'000'000;
  constexpr u64 longest_pause = 250'000'000;
  constexpr double many_faults = 1000;
  const u64 since = account.thinned_since.value_or(time_);
  if (account.read_at < since) return true;
  const u64 pause = std::clamp((account.read_at - since) / 16, shortest_pause, longest_pause);
  return account.held * account.scale >= many_faults && time_ >= account.read_at + pause;
}

void FaultAccounts::review(u64 time, const std::optional<Thinning>& thinning, bool reads_all) {
  time_ = time;
  if (thinning) {
    last_thinning_ = *thinning;
    last_thinned_at_ = time;
  }
  close_ended(false);
  std::ranges::sort(holders_);
  holders_.erase(std::unique(holders_.begin(), holders_.end()), holders_.end());
  std::erase_if(holders_, [this](u32 id) {
    const auto account = accounts_.find(id);
    return account == accounts_.end() || account->second.held_samples == 0;
  });
  for (const u32 id : holders_) {
    Account& account = accounts_.at(id);
    if (thinning && !account.thinned_since) account.thinned_since = time;
    if (!account.thinned_since) continue;
    if (goes_by_count(account) && (reads_all || is_due(account))) rescale(id, account);
    if (source_.total && !source_.has_filtered() && !account.is_in_pool &&
        (account.is_gone || (account.last_exit != 0 && !source_.exists(id))))
      move_to_pool(account);
  }
}

void FaultAccounts::stop(u64 time, const std::optional<Thinning>& thinning) {
  review(time, thinning, true);
  close_ended(true);
  for (auto& [id, account] : accounts_) {
    if (account.count && !account.is_gone && account.read_at < time &&
        account.read_at <= last_thinned_at_)
      read_count(id, account);
  }
  if (source_.total) last_total_ = source_.total();
  stopped_at_ = time;
}

void FaultAccounts::close_ended(bool is_last) {
  if (!source_.take_endings) return;
  Account unsampled;
  for (const Members::Ending& ending : source_.take_endings(is_last && was_thinned_lately())) {
    const auto found = accounts_.find(ending.id);
    // An account that is in the pool, or has had its ending, is another life's.
    const bool has_account =
        found != accounts_.end() && !found->second.is_in_pool && !found->second.has_ending;
    Account& account = has_account ? found->second : unsampled = {};
    // The process may have ended long after the last pause that it met.
    const bool may_have_met_pause =
        was_thinned_lately() || account.thinned_since ||
        (account.count ? account.read_at : ending.birth) <= last_thinned_at_;
    // One from before the run may have come into the target with the faults of a long life.
    if (may_have_met_pause && (account.count || ending.birth >= opened_at_)) {
      close(account, ending);
    } else {
      account.is_gone = account.has_ending = account.is_count_stale = true;
      account.read_at = time_;
    }
  }
}

void FaultAccounts::close(Account& account, const Members::Ending& ending) {
  // With a filter no blank sample takes the pool's faults, so it needs those of all the young.
  const bool may_be_pooled = has_filter_ && !account.stands_alone &&
                             ending.birth + ns_per_second > time_ && source_.may_keep(ending);
  // A failed reading may have found it gone before this news.
  account.is_gone = account.is_count_stale = false;
  const bool has_own_count = account.count && account.held_samples != 0 && goes_by_count(account);
  account.count = {.faults = ending.faults, .filtered = ending.filtered_faults};
  account.is_gone = account.has_ending = true;
  account.read_at = time_;
  if (has_own_count && !may_be_pooled) {
    account.thinned_since = account.thinned_since.value_or(time_);
  } else if (source_.may_keep(ending)) {
    pool_.count->faults += ending.faults;
    pool_.paid += account.paid;
    pool_.count->filtered += static_cast<u64>(account.unpaid_filtered());
    account.scale = 1;
    move_to_pool(account);
  } else {
    account.count.reset();  // what it had under an earlier name goes by time
  }
}

void FaultAccounts::move_to_pool(Account& account) {
  // A sample keeps some weight, whatever the guess at its process's count was.
  account.scale = std::max(account.scale, 1e-3);
  account.count.reset();
  account.is_gone = account.is_in_pool = true;
  account.read_at = time_;
  pool_.held += account.scale * account.held;
  pool_.held_samples += account.held_samples;
}

// The pool owes whatever part of the target's total is not paid, and no other account will pay.
void FaultAccounts::count_pool() {
  if (!source_.total || source_.has_filtered()) return;
  double claimed = all_paid_;
  for (auto& [id, account] : accounts_) {
    if (account.is_in_pool) continue;
    if (account.thinned_since && goes_by_count(account)) rescale(id, account);
    claimed += account.scale * account.held + account.debt();
  }
  if (stopped_at_ == end_of_time) last_total_ = source_.total();
  pool_.count->faults = last_total_;
  pool_.paid = claimed;
  pool_.read_at = time_;
}

void FaultAccounts::read_count(u32 id, Account& account) {
  // One that was born longer before its first sample may have come into the target from outside.
  constexpr u64 longest_unseen_youth = 10 * ns_per_second;
  const auto count = source_.count_of(id);
  const u64 read_before = std::exchange(account.read_at, time_);
  if (!count || (account.count && count->life != account.count->life)) {
    account.is_gone = true;
    account.is_count_stale = !account.count || read_before + ns_per_second < time_;
    const u64 unread_life = account.last_exit - std::min(account.last_exit, read_before);
    if (!account.is_count_stale)
      account.count->faults += static_cast<u64>(account.rate * static_cast<double>(unread_life));
    return;
  }
  const u64 since = account.count ? read_before : std::min(count->birth, account.first_seen);
  const u64 faults_before = account.count ? account.count->faults : 0;
  if (time_ > since) {
    account.rate = static_cast<double>(count->faults - std::min(count->faults, faults_before)) /
                   static_cast<double>(time_ - since);
  }
  if (!account.count && count->birth + longest_unseen_youth < account.first_seen) {
    account.paid = static_cast<double>(count->faults) - account.held;
    account.paid_filtered = static_cast<double>(count->filtered);
  }
  account.count = count;
}

void FaultAccounts::rescale(u32 id, Account& account) {
  if (!account.is_gone && account.read_at < std::min(time_, stopped_at_)) read_count(id, account);
  account.fit_scale();
}

u64 FaultAccounts::settle(u32 id, const Sample& sample, double weight, u64 horizon) {
  Account& account = accounts_.at(id);
  if (account.is_in_pool) {
    if (pool_.read_at < time_) count_pool();
    pool_.fit_scale();
    const u64 period = pay(pool_, account.scale * weight);
    account.release(weight);
    return period;
  }
  const bool needs_fresh_count = account.read_at < sample.time || account.last_held_at <= horizon;
  if (needs_fresh_count && account.read_at < std::min(time_, stopped_at_) &&
      account.thinned_since && goes_by_count(account))
    rescale(id, account);
  // The last samples of a process can come after the news of its end.
  if (account.is_gone && account.thinned_since && !account.is_count_stale) account.fit_scale();
  if (account.is_gone && sample.time > account.read_at) account.scale = 1;
  return pay(account, weight);
}

u64 FaultAccounts::pay(Account& account, double weight) {
  // The samples that the filter has dropped take their part, which is never shown.
  const double filtered = account.unpaid_filtered() * weight / std::max(account.held, weight);
  account.paid_filtered += filtered;
  account.paid += account.scale * (weight + filtered);
  account.carry += account.scale * weight;
  const double period = std::max(static_cast<double>(least_period_), std::round(account.carry));
  account.carry -= period;
  account.release(weight);
  all_paid_ += period;
  return static_cast<u64>(period);
}

void FaultAccounts::tidy() {
  // Reading more would fill the budget, and so large a target leaves few faults to bystanders.
  constexpr std::size_t most_read_without_samples = 128;
  constexpr u64 longest_debt = 15 * ns_per_second;
  for (auto each = accounts_.begin(); each != accounts_.end();) {
    auto& [id, account] = *each;
    // Only at the second tidying, or a late ending would seem that of a process without samples.
    const bool is_over = account.held_samples == 0 && (account.is_gone || !source_.exists(id));
    if (std::exchange(account.seemed_gone, is_over) && is_over) {
      each = accounts_.erase(each);
      continue;
    }
    if (account.held_samples == 0 && !is_over) {
      write_off(id, account);
      if (account.count && account.read_at <= last_thinned_at_ && !source_.has_filtered() &&
          accounts_.size() <= most_read_without_samples)
        read_count(id, account);
    }
    ++each;
  }
  count_pool();
  // Without pauses, the total exceeds the samples only by those that were lost or are under way.
  if (source_.total && pool_.held_samples == 0 && last_thinned_at_ + longest_debt < time_) {
    all_paid_ += pool_.owed();
    pool_.paid += pool_.owed();
  }
  long_owed_by_pool_ = pool_.owed();
}

// The kernel also counts faults that no event tells, as for MAP_POPULATE. While nothing is paused
// they are written off, or those of days would land on the first samples of the next pause.
void FaultAccounts::write_off(u32 id, Account& account) {
  const auto known = static_cast<double>(account.count ? account.count->faults : 0);
  if (account.unread_since() <= last_thinned_at_ || account.paid < known + samples_by_time) return;
  read_count(id, account);
  if (!account.count) return;
  account.paid_filtered = static_cast<double>(account.count->filtered);
  account.paid = static_cast<double>(account.count->faults);
}

// The samples to come get one tidying's time to take the pool's faults.
double FaultAccounts::debt_of_pool() const {
  return stopped_at_ == end_of_time ? std::min(long_owed_by_pool_, pool_.debt()) : pool_.debt();
}

// Weights by time make up for other processes, so a debt may be negative.
u64 FaultAccounts::unplaced() {
  if (last_thinned_at_ == 0) return 0;
  count_pool();
  // Dropped samples may stand for all that is owed.
  double debt = pool_.unpaid_filtered() == 0 ? debt_of_pool() : 0;
  if (!source_.has_filtered()) {
    for (const auto& [id, account] : accounts_) debt += account.debt();
  }
  return static_cast<u64>(std::max(debt, 0.0));
}

std::vector<FaultAccounts::Missed> FaultAccounts::take_missed() {
  std::vector<Missed> missed;
  if (source_.has_filtered()) return missed;
  const auto unpaid = static_cast<double>(unplaced());
  if (unpaid < samples_by_time) return missed;
  double owed = std::max(debt_of_pool(), 0.0);
  for (const auto& [id, account] : accounts_) owed += std::max(account.debt(), 0.0);
  const auto take_part = [&](u32 id, Account& account, double debt) {
    const double part = std::round(debt * unpaid / owed);
    if (part < 1) return;
    account.paid += part;
    all_paid_ += part;
    // Its threads' ledgers would pay for these faults again.
    account.stands_alone = true;
    missed.push_back({id, static_cast<u64>(part)});
  };
  take_part(0, pool_, debt_of_pool());
  for (auto& [id, account] : accounts_) take_part(id, account, account.debt());
  return missed;
}

}  // namespace addrtop
