#include "formats/spe/decoder.h"

namespace addrtop::spe {

void Decoder::decode(const Chunk& chunk, Bytes bytes, SampleBuffer& out) {
  Stream stream;
  decode_part(stream, chunk, bytes, out);
  end(stream);
}

void Decoder::decode_part(Stream& stream, const Chunk& chunk, Bytes bytes, SampleBuffer& out) {
  origin_ = origin_of(chunk, extra_);
  turns_ = {};
  thread_.reset();
  const u64 end_position = chunk.position + bytes.size();
  while (!bytes.empty()) {
    const u64 position = end_position - bytes.size();
    if (stream.cut_size != 0 || bytes.size() < AT_SPE_MAX_PACKET) {
      bytes = decode_at_edge(stream, bytes, position, out);
      continue;
    }
    const auto packet = at_spe_read_packet(reinterpret_cast<const u8*>(bytes.data()), position);
    bytes = bytes.subspan(packet.length);
    if (at_spe_add_packet(&stream.parser, packet.field, packet.payload)) use_record(stream, out);
  }
  collect_damage(stream.parser);
}

// The parser reads ahead, so at either end of the data a packet is parsed from a copy. Returns the
// bytes after it.
Bytes Decoder::decode_at_edge(Stream& stream, Bytes bytes, u64 position, SampleBuffer& out) {
  auto& copy = stream.cut_packet;
  const std::size_t carried = std::exchange(stream.cut_size, 0);
  const std::size_t added = std::min(bytes.size(), copy.size() - carried);
  std::memset(copy.data() + carried, 0, copy.size() - carried);
  std::memcpy(copy.data() + carried, bytes.data(), added);

  const auto packet = at_spe_read_packet(copy.data(), position - carried);
  if (packet.length > carried + added) {
    if (copy[0] != 0) stream.cut_size = carried + added;
    return {};
  }
  if (at_spe_add_packet(&stream.parser, packet.field, packet.payload)) use_record(stream, out);
  return bytes.subspan(packet.length - std::min<std::size_t>(packet.length, carried));
}

void Decoder::end(Stream& stream) {
  const bool has_cut_packet = std::exchange(stream.cut_size, 0) != 0;
  at_spe_end_stream(
      &stream.parser,
      has_cut_packet && at_spe_read_packet(stream.cut_packet.data(), 0).field != AT_SPE_PADDING);
  collect_damage(stream.parser);
}

void Decoder::use_record(Stream& stream, SampleBuffer& out) {
  at_spe_parser& record = stream.parser;
  Sample sample;
  at_spe_start_sample(&sample, &record, &origin_);
  stream.latest_time = std::max(stream.latest_time, sample.time);
  if (at_spe_is_access(&record)) {
    at_set_data_src(&sample, at_spe_data_src(&record, origin_.core));
    at_spe_set_task(&sample, task_of(record, sample));
    std::array<u64, AT_SPE_MAX_EXTRA_WORDS> extra{};
    out.add(sample, std::span(extra).first(at_spe_write_extra(extra.data(), &record, &origin_)));
  } else {
    ++filtered_;
  }
  at_spe_next_record(&record);
}

at_spe_task Decoder::task_of(const at_spe_parser& record, const Sample& sample) {
  const u64 time = at_spe_lookup_time(&sample);
  at_spe_task task = at_spe_stated_task(&record, &origin_);
  if (at_spe_needs_turn(task, &sample)) {
    if (turns_.empty() || time < turns_[0].time || (turns_.size() > 1 && time >= turns_[1].time)) {
      turns_ = tasks_.turns_from(sample.cpu, time);
    }
    task = turns_[0].task;
  }
  if (task.pid != AT_SPE_NOBODY) return task;
  if (!thread_ || thread_->task.tid != task.tid || time < thread_->first_time ||
      time > thread_->last_time) {
    thread_ = tasks_.thread_at(task.tid, time);
  }
  return thread_->task;
}

void Decoder::collect_damage(at_spe_parser& parser) {
  damage_.packets += std::exchange(parser.damaged_packets, 0);
  damage_.records += std::exchange(parser.lost_records, 0);
}

}  // namespace addrtop::spe
