#include "formats/perf/spe_trace.h"

#include <cstdlib>

namespace addrtop::perf {
namespace {

constexpr std::size_t max_held_bytes = std::size_t{256} << 20;
// A longer chunk is held in pieces, since one growing vector would need three times its size.
constexpr std::size_t max_piece_bytes = std::size_t{16} << 20;
constexpr std::size_t max_held_chunks = 64 * 1024;
constexpr std::size_t most_parsed_bytes = 512 * 1024;
// Less is not worth waking a thread for.
constexpr std::size_t least_parallel_bytes = 16 * 1024;

}  // namespace

SpeTrace::SpeTrace(const Header& header) : header_(header) {
  ByteReader in(header.aux_info().details);
  // The first layout has no version: just the PMU's type, and whether buffers are per CPU.
  if (in.rest().size() <= 2 * sizeof(u64)) {
    pmu_type_ = in.read<u64>();
    return;
  }
  ByteReader start = in;
  start.read<u64>();
  in.take_array(start.read<u64>(), sizeof(u64));
  pmu_type_ = start.read<u64>();
  const auto cpus = start.read<u64>();
  const std::size_t entry_size = cpus == 0 ? 0 : in.rest().size() / cpus;
  for (u64 index = 0; index < cpus; ++index) {
    ByteReader entry(in.take(entry_size));
    const auto [magic, cpu, parameters, midr, pmu_type] = entry.read<std::array<u64, 5>>();
    cores_[cpu] = {midr, pmu_type};
  }
}

void SpeTrace::describe(RunInfo& info) const {
  info.source = "spe";
  info.latency_unit = LatencyUnit::cycles;
}

void SpeTrace::absorb(const perf_event_attr& attr, const Record& record) {
  tasks_.absorb(attr, record);
  if (record.type == PERF_RECORD_AUX) gaps_.count(ByteReader(record.body).read<AuxNotice>().flags);
}

void SpeTrace::begin_chunk(const AuxChunk& fields) {
  if (!buffers_.contains(fields.buffer)) aux_buffers.check(buffers_.size() + 1);
  spe::Chunk chunk{.clock = header_.clock(), .position = fields.position};
  has_buffer_per_cpu_ = fields.cpu != AuxChunk::unset;
  if (has_buffer_per_cpu_) chunk.cpu = fields.cpu;
  if (!has_buffer_per_cpu_ && fields.tid != AuxChunk::unset) chunk.tid = fields.tid;

  Core core{std::strtoull(header_.cpu_identity().c_str(), nullptr, 16), pmu_type_};
  if (const auto found = cores_.find(fields.cpu); found != cores_.end()) {
    core = found->second;
  } else if (!cores_.empty()) {
    // A thread's buffer may have been filled on any core, so only a design that all share counts.
    core.midr = cores_.begin()->second.midr;
    for (const auto& [cpu, other] : cores_) {
      if (at_spe_core_of(other.midr) != at_spe_core_of(core.midr)) core.midr = 0;
    }
  }
  chunk.midr = core.midr;
  if (const auto event = header_.event_of_pmu(core.pmu_type)) {
    const perf_event_attr& attr = header_.events()[*event].attr;
    chunk.event = *event;
    chunk.period = attr.freq == 0 ? attr.sample_period : 0;
  }
  drop_padding(fields.buffer, fields.position);
  buffers_.try_emplace(fields.buffer);
  held_.push_back({fields.buffer, chunk});
  if (fields.size >= spare_bytes_.capacity() / 4) held_.back().bytes.swap(spare_bytes_);
}

void SpeTrace::drop_padding(u32 buffer, u64 next_position) {
  const auto last = std::find_if(held_.rbegin(), held_.rend(),
                                 [buffer](const Held& held) { return held.buffer == buffer; });
  if (last == held_.rend()) return;
  const std::size_t size =
      without_padding(last->bytes.size(), next_position - last->chunk.position);
  held_bytes_ -= last->bytes.size() - size;
  last->bytes.resize(size);
}

void SpeTrace::add_data(Bytes bytes, const Output& output) {
  held_bytes_ += bytes.size();
  for (ByteReader in(bytes); !in.empty();) {
    if (held_.back().bytes.size() == max_piece_bytes) {
      Held rest{held_.back().buffer, held_.back().chunk};
      rest.chunk.position += max_piece_bytes;
      held_.push_back(std::move(rest));
    }
    std::vector<std::byte>& piece = held_.back().bytes;
    const Bytes part = in.take(std::min(in.rest().size(), max_piece_bytes - piece.size()));
    piece.insert(piece.end(), part.begin(), part.end());
  }
  while (held_bytes_ > max_held_bytes || held_.size() > max_held_chunks) decode_oldest(output);
}

void SpeTrace::decode_oldest(const Output& output) {
  Held& held = held_.front();
  Buffer& buffer = buffers_[held.buffer];
  // After a gap, the data does not go on with the record that was left open.
  bool follows_gap = held.chunk.position > buffer.end_position;
  for (ByteReader in(held.bytes); !in.empty() || follows_gap;) {
    const Bytes part = in.take(std::min(in.rest().size(), most_parsed_bytes));
    const bool has_parsed = end_parsing();
    if (std::exchange(follows_gap, false)) decoder_.end(buffer.stream);
    start_parsing(buffer, held.chunk, part);
    held.chunk.position += part.size();
    if (has_parsed) pass_on_parsed(output);
  }
  buffer.end_position = held.chunk.position;
  held_bytes_ -= held.bytes.size();
  if (!held.bytes.empty()) spare_bytes_ = std::exchange(piece_.chunk_bytes, std::move(held.bytes));
  spare_bytes_.clear();
  held_.pop_front();
  if (held_from_last_round_ != 0) --held_from_last_round_;
}

void SpeTrace::start_parsing(Buffer& buffer, const spe::Chunk& chunk, Bytes bytes) {
  piece_.buffer = &buffer;
  const auto parse = [this, &buffer, chunk, bytes] {
    decoder_.decode_part(buffer.stream, chunk, bytes, piece_.samples);
  };
  if (bytes.size() < least_parallel_bytes) return parse();
  piece_.parsing = parser_.start(std::packaged_task<void()>(parse));
}

bool SpeTrace::end_parsing() {
  if (piece_.parsing.valid()) parser_.finish(piece_.parsing);
  filtered_ = decoder_.filtered();
  damage_ = decoder_.damage();
  Buffer* const buffer = std::exchange(piece_.buffer, nullptr);
  if (buffer == nullptr) return false;
  buffer->latest_time = buffer->stream.latest_time;
  std::swap(parsed_, piece_.samples);
  return true;
}

void SpeTrace::pass_on_parsed(const Output& output) {
  spe::TaskFinder finder(tasks_);
  parsed_.change_each([&finder](Sample& sample) { finder.complete(sample); });
  output.flush();
  std::swap(output.out, parsed_);
  output.flush();
}

u64 SpeTrace::end_round(const Output& output) {
  while (held_from_last_round_ != 0) decode_oldest(output);
  held_from_last_round_ = held_.size();
  return settled_time();
}

void SpeTrace::finish(const Output& output) {
  while (!held_.empty()) decode_oldest(output);
  if (end_parsing()) pass_on_parsed(output);
  for (auto& [index, buffer] : buffers_) decoder_.end(buffer.stream);
  damage_ = decoder_.damage();
}

// At most; 0 if the file does not tell.
std::size_t SpeTrace::buffer_count() const {
  if (has_buffer_per_cpu_ && !cores_.empty()) return cores_.size();
  const auto event = header_.event_of_pmu(pmu_type_);
  const std::size_t opened = event ? header_.events()[*event].id_count : 0;
  const std::size_t cpus = header_.cpus();
  return has_buffer_per_cpu_ && cpus != 0 ? std::min(opened, cpus) : opened;
}

// Each buffer is in time order, but a quiet one can keep its data until the run ends.
u64 SpeTrace::settled_time() const {
  const std::size_t expected = buffer_count();
  if (expected == 0 || buffers_.size() < expected) return 0;
  u64 settled = end_of_time;
  for (const auto& [index, buffer] : buffers_) {
    settled = std::min(settled, buffer.latest_time);
  }
  return settled;
}

}  // namespace addrtop::perf
