#include "agent/flight_recorder.h"

#include <fmt/format.h>

#include "agent/spool_file.h"
#include "formats/recording/metadata.h"
#include "formats/zstd.h"

namespace addrtop::agent {
namespace {

// The samples from just before a signal are still on their way when it comes.
constexpr u64 aftermath = 200'000'000;
constexpr u64 least_between_writes = ns_per_second;
constexpr std::size_t events_pack_size = std::size_t{128} << 10;

}  // namespace

void FlightAlarm::on_slow_samples(u64 count) {
  u64 quiet_until = quiet_until_;
  if (now() >= quiet_until && quiet_until_.compare_exchange_strong(quiet_until, now() + pause_)) {
    ++figures_.trigger_dumps;
    --count;
  }
  figures_.suppressed_triggers += count;
}

std::optional<u64> trigger_for(const RunInfo& info, const std::optional<Latency>& trigger) {
  if (!trigger) return {};
  if (trigger->unit == info.latency_unit) return trigger->value;
  if (info.latency_unit != LatencyUnit::cycles || info.host.cpu_khz == 0) return {};
  const double cycles =
      static_cast<double>(trigger->value) * static_cast<double>(info.host.cpu_khz) / 1e6;
  return static_cast<u64>(std::min(cycles, 1e18));
}

void FlightRecorder::Half::on_samples(SampleBatch batch) {
  constexpr std::size_t block_samples = 512;
  for (const Sample* sample : batch) {
    if (blocks.empty() || blocks.back().size() == block_samples) blocks.emplace_back();
    blocks.back().add(*sample);
    sample_bytes += sizeof(Sample) + extra_words(*sample).size_bytes();
  }
}

void FlightRecorder::Half::on_process_event(const ProcessEvent& event) {
  scratch.clear();
  recording::encode_process_event(event, scratch);
  events.sized(scratch.bytes());
  if (events.size() < events_pack_size) return;
  Compressor compressor;
  const Bytes packed = compressor.compress(events.bytes());
  packed_events.emplace_back(packed.begin(), packed.end());
  packed_bytes += packed.size();
  events.clear();
}

void FlightRecorder::Half::tell_events(Sink& sink) const {
  const auto tell = [&sink](Bytes encoded) {
    for (ByteReader in(encoded); !in.empty();) {
      if (const auto event = recording::decode_process_event(in.sized()))
        sink.on_process_event(*event);
    }
  };
  Decompressor decompressor;
  // A pack ends with the event that took it past its size.
  for (const auto& packed : packed_events)
    tell(decompressor.decompress(packed, 8 * events_pack_size));
  tell(events.bytes());
}

FlightRecorder::FlightRecorder(const FlightSettings& settings, FlightAlarm& alarm,
                               SpoolFolder& folder, rings::IoLoop& loop, const RunInfo& info,
                               Roster& roster, CpuSpeeds& speeds, Notify log)
    : settings_(settings),
      trigger_(trigger_for(info, settings.trigger)),
      speeds_(settings.trigger && settings.trigger->unit != info.latency_unit ? &speeds : nullptr),
      alarm_(alarm),
      folder_(folder),
      loop_(loop),
      info_(info),
      log_(std::move(log)),
      introducer_(roster) {
  newer_.start_time = info.start_time.value_or(0);
}

void FlightRecorder::begin_half(u64 time) {
  // A flood of samples must not push out what the alarm was about.
  if (alarm_time_ && newer_.start_time >= *alarm_time_ && time >= earliest_write_)
    write(*alarm_time_, checkpoints_.back().totals);
  std::swap(older_, newer_);
  newer_.blocks.clear();
  newer_.sample_bytes = 0;
  newer_.packed_events.clear();
  newer_.packed_bytes = 0;
  newer_.events.clear();
  newer_.start_time = time;
  introducer_.begin_next_piece();
}

void FlightRecorder::on_samples(SampleBatch batch) {
  if (newer_.size() + batch.size() * sizeof(Sample) > settings_.size / 2)
    begin_half(batch[0]->time);
  introducer_.pass(batch, newer_);
  if (!trigger_) return;
  const auto is_slow = [this, least = *trigger_](const Sample* sample) {
    if (!has(*sample, AT_HAS_LATENCY)) return false;
    return speeds_ != nullptr ? speeds_->nominal_latency(*sample) >= static_cast<double>(least)
                              : sample->latency >= least;
  };
  const auto first = std::ranges::find_if(batch, is_slow);
  if (first == batch.end()) return;
  alarm_.on_slow_samples(static_cast<u64>(std::count_if(first, batch.end(), is_slow)));
  note_alarms((*first)->time);
}

void FlightRecorder::on_process_event(const ProcessEvent& event) {
  if (newer_.size() > settings_.size / 2) begin_half(std::max(event.time, newer_.start_time));
  introducer_.pass(event, newer_);
}

void FlightRecorder::note_alarms(u64 time) {
  const u64 alarms = alarm_.count();
  if (std::exchange(alarms_heard_, alarms) != alarms && !alarm_time_) alarm_time_ = time;
}

void FlightRecorder::on_checkpoint(const Checkpoint& checkpoint) {
  const u64 time = checkpoint.settled_time;
  checkpoints_.push_back(checkpoint);
  note_alarms(time);
  if (alarm_time_ && time >= std::max(*alarm_time_ + aftermath, earliest_write_))
    write(*alarm_time_, checkpoint.totals);
  if (alarm_time_) return;
  if (time >= newer_.start_time + settings_.window) begin_half(time);
  while (checkpoints_.size() > 1 && checkpoints_[1].settled_time + settings_.window < time)
    checkpoints_.pop_front();
}

void FlightRecorder::on_end(const Outcome& outcome) {
  note_alarms(checkpoints_.back().settled_time);
  if (alarm_time_) write(*alarm_time_, outcome.totals);
}

void FlightRecorder::write(u64 alarm_time, const Totals& totals) {
  alarm_time_.reset();
  earliest_write_ = std::max(alarm_time, checkpoints_.back().settled_time) + least_between_writes;
  const u64 from = alarm_time - std::min(alarm_time, settings_.window);
  std::vector<const Sample*> samples;
  for (Half* half : {&older_, &newer_}) {
    for (SampleBuffer& block : half->blocks) {
      std::ranges::copy_if(block.batch(), std::back_inserter(samples),
                           [from](const Sample* sample) { return sample->time >= from; });
    }
  }
  SpoolFile::Piece piece{samples.empty() ? alarm_time : samples[0]->time, checkpoints_[0].totals,
                         true, (older_.size() + newer_.size()) / 4};
  for (const Checkpoint& checkpoint : checkpoints_) {
    if (checkpoint.settled_time <= std::max(from, older_.start_time))
      piece.before = checkpoint.totals;
  }
  try {
    SpoolFile file(folder_, loop_, info_, piece);
    older_.tell_events(file);
    newer_.tell_events(file);
    file.on_samples(samples);
    file.on_end({totals});
    folder_.note_success();
    log_(fmt::format("flight recorder: wrote {}/{} ({} samples)", folder_.settings().folder,
                     file.name(), format_count(samples.size())));
  } catch (const std::system_error& error) {
    log_(as_warning(fmt::format("flight recorder: cannot write the samples of {}: {}", info_.source,
                                error.code().message())));
    folder_.note_failure(error);
  }
}

}  // namespace addrtop::agent
