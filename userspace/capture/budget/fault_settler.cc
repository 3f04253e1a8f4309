#include "capture/budget/fault_settler.h"

#include <fmt/format.h>
#include <unistd.h>

#include <bitset>

#include "capture/bpf/kernel_pipeline.h"
#include "capture/delivery/delivery.h"
#include "model/units.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

constexpr std::size_t most_held_bytes = std::size_t{4} << 20;

bool is_slow(const Sample& sample) {
  return has(sample, AT_HAS_LATENCY) && sample.latency >= AT_LEAST_RARE_MINOR_NS;
}

// Whether a filter could keep a fault of a process with this pid and name.
bool may_keep_fault_of(const at_filter& filter, const Members::Ending& process) {
  Sample sample{};
  sample.flags = AT_HAS_PID;
  sample.pid = process.id;
  std::bitset<AT_FILTER_DROP + 1> reached;
  reached.set(filter.entry);
  for (u32 index = 0; index < filter.term_count; ++index) {
    const at_term& term = filter.terms[index];
    if (!reached[index]) continue;
    if (term.field == AT_FIELD_PID || term.field == AT_FIELD_COMM) {
      reached.set(at_filter_step(&filter, index, &sample, process.comm, 0));
    } else {
      reached.set(term.if_true).set(term.if_false);
    }
  }
  return reached[AT_FILTER_KEEP];
}

}  // namespace

bool settles_faults(const SourcePlan& plan, const Target& target, const CaptureOptions& options) {
  return keeps_ledgers(plan, target, options) && !options.is_sharded;
}

FaultAccounts::Source live_fault_counts(bool is_by_thread, const Command* command,
                                        KernelPipeline* kernel, LastCounts last_counts) {
  FaultAccounts::Source source;
  if (kernel != nullptr)
    source.has_filtered = [kernel] { return kernel->sum(&at_counters::filtered) != 0; };
  source.count_of = [=, has_filtered = source.has_filtered](u32 id) -> std::optional<FaultCount> {
    auto status =
        command != nullptr && command->pid() == id ? command->last_status() : std::nullopt;
    if (!status) status = is_by_thread ? task_status(id) : process_status(id);
    if (!status) return {};
    const u64 tick = ns_per_second / static_cast<u64>(::sysconf(_SC_CLK_TCK));
    const u64 uptime = now(CLOCK_BOOTTIME);
    const u64 age = uptime - std::min(uptime, status->start_ticks * tick);
    const u64 time = now();
    return FaultCount{status->minor_faults + status->major_faults, time - std::min(time, age),
                      status->start_ticks,
                      has_filtered() ? kernel->object().filtered_faults(id) : 0};
  };
  source.exists = task_exists;
  source.total = std::move(last_counts.total);
  if (Members* members = last_counts.endings)
    source.take_endings = [members](bool waits) { return members->take_endings(waits); };
  source.may_keep = [&filter = last_counts.filter, is_by_thread](const Members::Ending& process) {
    return is_by_thread || may_keep_fault_of(filter.kernel_part(), process);
  };
  return source;
}

// A slow fault with a weight of one may have been kept for being rare, and stands only for itself.
bool FaultSettler::is_final(const Sample& sample) const {
  if (!setup_.has_latencies || sample.period != setup_.least_period) return false;
  return sample.level == AT_LEVEL_MAJOR_FAULT || !has(sample, AT_HAS_LATENCY) || is_slow(sample);
}

void FaultSettler::on_samples(SampleBatch batch) {
  leaving_.clear();
  for (const Sample* sample : batch) {
    if (is_slow(*sample)) last_slow_at_ = std::max<u64>(last_slow_at_, sample->time);
    // Every process outside our pid namespace has the number 0.
    const u32 id = id_of(*sample);
    if (id == 0 || is_final(*sample)) {
      accounts_.add_final(id, *sample);
      told_faults_ += sample->period;
      leaving_.add(*sample);
      continue;
    }
    accounts_.add_held(id, *sample);
    filling_.samples.add(*sample);
    filling_.bytes += sizeof(Sample) + extra_words(*sample).size_bytes();
    filling_.earliest = std::min<u64>(filling_.earliest, sample->time);
    filling_.latest = std::max<u64>(filling_.latest, sample->time);
    filling_.has_weights |= sample->period != setup_.least_period;
  }
  if (!leaving_.empty()) Stage::on_samples(leaving_.batch());
  make_room();
}

void FaultSettler::make_room() {
  if (held_bytes_ + filling_.bytes <= most_held_bytes) return;
  if (filling_.bytes > most_held_bytes / 4) seal_parcel();
  accounts_.review(setup_.clock(), setup_.thinning(), false);
  while (held_bytes_ + filling_.bytes > most_held_bytes) release_oldest();
}

void FaultSettler::on_process_event(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::exit)
    accounts_.note_exit(setup_.is_by_thread ? event.tid : event.pid, event.time);
  Stage::on_process_event(event);
  if (parcels_.empty()) return;
  // Whoever sorts by time must keep the event for as long as we keep an earlier sample.
  const std::size_t bytes = sizeof event + event.name.size();
  parcels_.back().bytes += bytes;
  held_bytes_ += bytes;
  make_room();
}

// The latest samples wait longest, since no others are there yet to take the faults after them.
bool FaultSettler::is_oldest_due(u64 time) const {
  const Parcel& oldest = parcels_.front();
  if (oldest.latest + budget_.longest_hold <= time) return true;
  return budget_.is_watched && (oldest.earliest <= last_slow_at_ ||
                                (parcels_.size() > 1 && oldest.latest + ns_per_second <= time));
}

void FaultSettler::on_checkpoint(const Checkpoint& checkpoint) {
  seal_parcel();
  const u64 time = setup_.clock();
  const auto thinning = setup_.thinning();
  // The last count of a process comes a moment after its samples, when the pauses may have ended.
  const bool releases_all =
      (!thinning && !accounts_.was_thinned_lately()) || budget_.longest_hold == 0;
  accounts_.review(time, thinning, releases_all);
  while (!parcels_.empty() && (releases_all || is_oldest_due(time))) release_oldest();
  if (time >= next_tidying_) {
    next_tidying_ = time + 4 * ns_per_second;
    // The counts are those of the last tidying, so real samples have had their chance.
    tell_missed_faults(time);
    accounts_.tidy();
  }

  Checkpoint told = checkpoint;
  told.totals.kept += blank_samples_;
  told.totals.kept -= std::min(told.totals.kept, held_samples_);
  for (const Parcel& parcel : parcels_)
    told.settled_time = std::min(told.settled_time, parcel.earliest - 1);
  told.settled_time = told_time_ = std::max(told_time_, told.settled_time);
  Stage::on_checkpoint(told);
}

void FaultSettler::on_end(const Outcome& outcome) {
  seal_parcel();
  accounts_.review(setup_.clock(), setup_.thinning(), true);
  while (!parcels_.empty()) release_oldest();
  tell_missed_faults(setup_.clock());
  Outcome told = outcome;
  told.totals.kept += blank_samples_;
  if (const u64 missed = blank_faults_ + accounts_.unplaced(); missed > told_faults_ / 10 + 1000) {
    told.warnings.push_back(fmt::format(
        "no slice met {} page faults, so {}; run longer, or raise the budget", format_count(missed),
        setup_.has_filter ? "the weights lack them" : "they count without an address or code"));
  }
  Stage::on_end(told);
}

void FaultSettler::tell_missed_faults(u64 time) {
  if (setup_.has_filter) return;
  leaving_.clear();
  for (const auto [id, faults] : accounts_.take_missed()) {
    Sample blank{};
    blank.time = std::max(time, told_time_ + 1);
    blank.period = faults;
    blank.pid = setup_.is_by_thread && id != 0 ? process_of(id).value_or(0) : id;
    blank.tid = setup_.is_by_thread ? id : 0;
    blank.flags = static_cast<u16>(AT_HAS_TIME | AT_HAS_PERIOD | (blank.pid != 0 ? AT_HAS_PID : 0) |
                                   (blank.tid != 0 ? AT_HAS_TID : 0));
    leaving_.add(blank);
    ++blank_samples_;
    blank_faults_ += faults;
    told_faults_ += faults;
  }
  if (!leaving_.empty()) Stage::on_samples(leaving_.batch());
}

void FaultSettler::seal_parcel() {
  if (filling_.samples.empty()) return;
  held_bytes_ += filling_.bytes;
  held_samples_ += filling_.samples.size();
  parcels_.push_back(std::exchange(filling_, {}));
}

// A ledger cannot know how many faults a slice will have, so it pays with the first of them. But
// all show equally well what the thread was doing, and so they get equal weights here.
void FaultSettler::release_oldest() {
  Parcel& parcel = parcels_.front();
  const SampleBatch batch = parcel.samples.batch();
  if (parcel.has_weights) find_sightings(batch);
  leaving_.clear();
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const Sample& sample = *batch[index];
    auto weight = static_cast<double>(sample.period);
    if (parcel.has_weights) {
      const Sighting& sighting = sightings_[sighting_of_[index]];
      weight = static_cast<double>(sighting.periods) / static_cast<double>(sighting.samples);
    }
    const u64 period = accounts_.settle(id_of(sample), sample, weight, parcel.latest);
    leaving_.add(sample, extra_words(sample)).period = period;
    told_faults_ += period;
  }
  held_bytes_ -= parcel.bytes;
  held_samples_ -= batch.size();
  // A run that is never paused keeps one buffer, and so allocates nothing.
  if (filling_.samples.empty()) {
    parcel.samples.clear();
    filling_.samples = std::move(parcel.samples);
  }
  parcels_.pop_front();
  Stage::on_samples(leaving_.batch());
}

// Within a sighting a ledger's weights never rise.
void FaultSettler::find_sightings(SampleBatch batch) {
  sightings_.clear();
  sighting_of_.clear();
  last_sightings_.clear();
  for (const Sample* sample : batch) {
    const auto [last, is_new] = last_sightings_.try_emplace(sample->tid);
    if (is_new || sample->period > sightings_[last->second].last_period) {
      last->second = sightings_.size();
      sightings_.emplace_back();
    }
    Sighting& sighting = sightings_[last->second];
    sighting = {sighting.periods + sample->period, sighting.samples + 1, sample->period};
    sighting_of_.push_back(last->second);
  }
}

}  // namespace addrtop
