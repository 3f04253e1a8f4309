#include "capture/budget/fault_accounts.h"

#include <atomic>
#include <cmath>

namespace addrtop {
namespace {

// Until a process has this many samples, their weights also stand for processes that have none.
constexpr u64 samples_by_time = 64;

}  // namespace

void FaultAccounts::open(std::span<const u32> ids, u64 time) {
  time_ = time;
  close_ended(false);
  for (const u32 id : ids) {
    const auto count = source_.count_of(id);
    if (!count) continue;
    Account& account = accounts_[id];
    account.stands_alone = ids.size() == 1;
    account.count = count;
    account.read_at = time;
    account.paid = static_cast<double>(count->faults);
    // A whole host's idle processes would leave no slot for the busy ones.
    if (2 * ids.size() <= source_.filtered.size()) claim_slot(id, account);
  }
}

FaultAccounts::Account& FaultAccounts::account_for(u32 id, const Sample& sample) {
  Account& account = accounts_[id];
  if (account.is_gone && account.held_samples == 0 && sample.time > account.read_at) {
    if (account.has_slot) slot_of(id).id = 0;
    account = {};
  }
  if (account.samples++ == 0) account.first_seen = sample.time;
  return account;
}

void FaultAccounts::add_final(u32 id, const Sample& sample) {
  account_for(id, sample).paid += static_cast<double>(sample.period);
}

void FaultAccounts::add_held(u32 id, const Sample& sample) {
  Account& account = account_for(id, sample);
  if (account.held_samples++ == 0) holders_.push_back(id);
  account.held += static_cast<double>(sample.period);
  if (account.is_in_pool) {
    pool_.held += static_cast<double>(sample.period);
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
  if (!account.thinned_since || account.is_gone) return false;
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
    if (goes_by_count(account) && (reads_all || is_due(account))) rescale(id, account);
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
  stopped_at_ = time;
}

void FaultAccounts::close_ended(bool is_last) {
  if (!source_.take_endings) return;
  const bool was_thinned_lately = last_thinned_at_ != 0 && last_thinned_at_ + ns_per_second > time_;
  const auto endings = source_.take_endings(is_last && was_thinned_lately);
  if (endings.empty() || source_.has_filtered()) return;
  for (const auto [id, faults] : endings) {
    if (const auto found = accounts_.find(id); found == accounts_.end()) {
      if (was_thinned_lately) pool_.owed += static_cast<double>(faults);
    } else if (was_thinned_lately || found->second.thinned_since) {
      close(found->second, faults);
    }
  }
}

void FaultAccounts::close(Account& account, u64 faults) {
  if (account.is_in_pool) {
    pool_.owed += static_cast<double>(faults);  // a later process has had the same id
    return;
  }
  const bool has_own_count =
      account.count && (account.stands_alone || account.samples >= samples_by_time);
  account.is_gone = true;
  account.is_count_stale = false;
  account.read_at = time_;
  if (has_own_count && account.held_samples != 0) {
    account.count->faults = faults;
    account.thinned_since = account.thinned_since.value_or(time_);
    return;
  }
  account.count.reset();
  account.is_in_pool = true;
  pool_.owed += static_cast<double>(faults) - account.paid;
  pool_.held += account.held;
  pool_.held_samples += account.held_samples;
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
  const bool lacks_filtered = !account.has_slot && source_.has_filtered();
  if (lacks_filtered) claim_slot(id, account);
  if (lacks_filtered ||
      (!account.count && count->birth + longest_unseen_youth < account.first_seen))
    account.paid = static_cast<double>(count->faults) - account.held;
  account.count = count;
}

void FaultAccounts::rescale(u32 id, Account& account) {
  if (!account.is_gone && account.read_at < std::min(time_, stopped_at_)) read_count(id, account);
  if (!account.count) return;
  const double owed = static_cast<double>(account.count->faults) - account.paid;
  // A stale count is only a least one, and the samples may know of more.
  account.scale = std::max(account.is_count_stale ? 1.0 : 0.0,
                           owed / (std::max(account.held, 1.0) + unpaid_filtered(id, account)));
}

u64 FaultAccounts::settle(u32 id, const Sample& sample, double weight, u64 horizon) {
  Account& account = accounts_.at(id);
  const bool needs_fresh_count = account.read_at < sample.time || account.last_held_at <= horizon;
  if (needs_fresh_count && account.read_at < std::min(time_, stopped_at_) && goes_by_count(account))
    rescale(id, account);
  // The last samples of a process can come after the news of its end.
  if (account.is_gone && account.count && account.thinned_since && !account.is_count_stale)
    rescale(id, account);
  double scale = account.is_gone && sample.time > account.read_at ? 1 : account.scale;
  if (account.is_in_pool) {
    scale = std::max(0.0, pool_.owed) / std::max(pool_.held, weight);
    pool_.owed -= std::max(scale * weight, static_cast<double>(least_period_));
    pool_.held = --pool_.held_samples == 0 ? 0 : pool_.held - weight;
  }
  // The samples that the filter has dropped take their part, which is never shown.
  const double filtered = unpaid_filtered(id, account) * weight / std::max(account.held, weight);
  account.paid_filtered += filtered;
  account.paid += scale * (weight + filtered);
  account.held -= weight;
  account.carry += scale * weight;
  const double period = std::max(static_cast<double>(least_period_), std::round(account.carry));
  account.carry -= period;
  if (--account.held_samples == 0) {
    account.held = 0;
    account.scale = 1;
    account.thinned_since.reset();
  }
  return static_cast<u64>(period);
}

void FaultAccounts::tidy() {
  // Reading more would fill the budget, and so large a target leaves few faults to bystanders.
  constexpr std::size_t most_read_without_samples = 128;
  pool_.long_owed = pool_.owed;
  for (auto each = accounts_.begin(); each != accounts_.end();) {
    auto& [id, account] = *each;
    if (account.held_samples == 0 && (account.is_gone || !source_.exists(id))) {
      if (account.has_slot) slot_of(id).id = 0;
      each = accounts_.erase(each);
      continue;
    }
    if (account.held_samples == 0) {
      write_off(id, account);
      if (account.count && account.read_at <= last_thinned_at_ && !source_.has_filtered() &&
          accounts_.size() <= most_read_without_samples)
        read_count(id, account);
    }
    ++each;
  }
}

// The kernel also counts faults that no event tells, as for MAP_POPULATE. While nothing is paused
// they are written off, or those of days would land on the first samples of the next pause.
void FaultAccounts::write_off(u32 id, Account& account) {
  const double filtered = unpaid_filtered(id, account);
  const auto known = static_cast<double>(account.count ? account.count->faults : 0);
  if (account.unread_since() <= last_thinned_at_ ||
      account.paid + filtered < known + samples_by_time)
    return;
  read_count(id, account);
  if (!account.count) return;
  account.paid_filtered += filtered;
  account.paid = static_cast<double>(account.count->faults);
}

// Weights by time make up for other processes, so a debt may be negative.
u64 FaultAccounts::unplaced() const {
  if (last_thinned_at_ == 0 || source_.has_filtered()) return 0;
  double debt = 0;
  for (const auto& [id, account] : accounts_) debt += account.debt();
  return static_cast<u64>(std::max(debt, 0.0));
}

std::vector<FaultAccounts::Missed> FaultAccounts::take_missed() {
  std::vector<Missed> missed;
  const double of_pool =
      std::floor(stopped_at_ == end_of_time ? std::min(pool_.long_owed, pool_.owed) : pool_.owed);
  if (pool_.held_samples == 0 && of_pool >= samples_by_time) {
    pool_.owed -= of_pool;
    missed.push_back({0, static_cast<u64>(of_pool)});
  }
  const auto unpaid = static_cast<double>(unplaced());
  if (unpaid < samples_by_time) return missed;
  double owed = 0;
  for (const auto& [id, account] : accounts_) owed += std::max(account.debt(), 0.0);
  for (auto& [id, account] : accounts_) {
    const double part = std::round(account.debt() * unpaid / owed);
    if (part < 1) continue;
    account.paid += part;
    // Its threads' ledgers would pay for these faults again.
    account.stands_alone = true;
    missed.push_back({id, static_cast<u64>(part)});
  }
  return missed;
}

void FaultAccounts::claim_slot(u32 id, Account& account) {
  if (source_.filtered.empty() || slot_of(id).id != 0) return;
  slot_of(id).weight = 0;
  std::atomic_ref(slot_of(id).id).store(id);
  account.has_slot = true;
}

double FaultAccounts::unpaid_filtered(u32 id, const Account& account) const {
  if (!account.has_slot) return 0;
  const u64 weight = std::atomic_ref(slot_of(id).weight).load(std::memory_order_relaxed);
  return std::max(0.0, static_cast<double>(weight) - account.paid_filtered);
}

}  // namespace addrtop
