#include "formats/perf/spe_trace.h"

#include <cstdlib>

#include "formats/read_limits.h"

namespace addrtop::perf {
namespace {

constexpr u32 auxtrace_info = 70;
constexpr u32 time_conv = 79;
constexpr u32 arm_spe_kind = 4;
constexpr u32 unset = ~u32{0};

constexpr std::size_t max_held_bytes = std::size_t{256} << 20;
// A longer chunk is held in pieces, since one growing vector would need three times its size.
constexpr std::size_t max_piece_bytes = std::size_t{16} << 20;
constexpr std::size_t max_held_chunks = 64 * 1024;
constexpr ReadLimit aux_buffers{u64{1} << 18, "AUX buffers"};
constexpr std::size_t bytes_per_batch = 64 * 1024;

struct AuxtraceFields {
  u64 size;
  u64 position;
  u64 reference;
  u32 buffer;
  u32 tid;
  u32 cpu;
  u32 reserved;
};

}  // namespace

void SpeTrace::absorb_user_record(const Record& record) {
  if (record.type == auxtrace_info) absorb_info(ByteReader(record.body));
  if (record.type == time_conv) absorb_clock(ByteReader(record.body));
}

void SpeTrace::absorb_info(ByteReader in) {
  if (in.read<u32>() != arm_spe_kind) return;
  in.read<u32>();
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

void SpeTrace::absorb_clock(ByteReader in) {
  at_spe_clock clock{};
  clock.shift = static_cast<u32>(in.read<u64>());
  clock.mult = static_cast<u32>(in.read<u64>());
  clock.zero = in.read<u64>();
  // Older versions of perf end here.
  if (!in.empty()) {
    clock.cycles = in.read<u64>();
    clock.mask = in.read<u64>();
    if (in.read<u8>() == 0) clock.mult = 0;
    if (in.read<u8>() == 0) clock.mask = 0;
  }
  clock_ = clock;
}

void SpeTrace::absorb_kernel_record(const perf_event_attr& attr, const Record& record) {
  if (!is_present()) return;
  tasks_.absorb(attr, record);
  if (record.type == PERF_RECORD_AUX) {
    const auto [position, size, flags] = ByteReader(record.body).read<std::array<u64, 3>>();
    gaps_.count(flags);
  }
}

void SpeTrace::apply(const ProcessEvent& event) {
  if (is_present()) tasks_.apply(event);
}

std::optional<u16> SpeTrace::event_of_pmu(u64 type) const {
  const std::vector<Event>& events = header_.events();
  const auto found = std::ranges::find(events, type, [](const Event& e) { return e.attr.type; });
  if (found == events.end()) return {};
  return static_cast<u16>(found - events.begin());
}

void SpeTrace::begin_chunk(const Record& auxtrace) {
  const auto fields = ByteReader(auxtrace.body).read<AuxtraceFields>();
  if (!buffers_.contains(fields.buffer)) aux_buffers.check(buffers_.size() + 1);
  spe::Chunk chunk{.clock = clock_, .position = fields.position};
  has_buffer_per_cpu_ = fields.cpu != unset;
  if (has_buffer_per_cpu_) chunk.cpu = fields.cpu;
  // A CPU's buffer is labelled with the first thread of the target, but holds them all.
  if (!has_buffer_per_cpu_ && fields.tid != unset) chunk.tid = fields.tid;

  Core core{std::strtoull(header_.cpu_identity().c_str(), nullptr, 16), pmu_type_.value()};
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
  if (const auto event = event_of_pmu(core.pmu_type)) {
    const perf_event_attr& attr = header_.events()[*event].attr;
    chunk.event = *event;
    chunk.period = attr.freq == 0 ? attr.sample_period : 0;
  }
  drop_padding(fields.buffer, fields.position);
  buffers_.try_emplace(fields.buffer);
  held_.push_back({fields.buffer, chunk});
  if (fields.size >= spare_bytes_.capacity() / 4) held_.back().bytes.swap(spare_bytes_);
}

// perf pads each chunk to 8 bytes, which must not end up inside a packet that the next one ends.
void SpeTrace::drop_padding(u32 buffer, u64 next_position) {
  const auto last = std::find_if(held_.rbegin(), held_.rend(),
                                 [buffer](const Held& held) { return held.buffer == buffer; });
  if (last == held_.rend()) return;
  const u64 size = next_position - last->chunk.position;
  if (size == 0 || size >= last->bytes.size() || last->bytes.size() - size >= 8) return;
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
  if (held.chunk.position > buffer.end_position) decoder_.end(buffer.stream);
  for (ByteReader in(held.bytes); !in.empty();) {
    const Bytes part = in.take(std::min(in.rest().size(), bytes_per_batch));
    decoder_.decode_part(buffer.stream, held.chunk, part, output.out);
    held.chunk.position += part.size();
    output.flush();
  }
  buffer.end_position = held.chunk.position;
  held_bytes_ -= held.bytes.size();
  spare_bytes_ = std::move(held.bytes);
  spare_bytes_.clear();
  held_.pop_front();
  if (held_from_last_round_ != 0) --held_from_last_round_;
}

void SpeTrace::end_round(const Output& output) {
  while (held_from_last_round_ != 0) decode_oldest(output);
  held_from_last_round_ = held_.size();
}

void SpeTrace::finish(const Output& output) {
  while (!held_.empty()) decode_oldest(output);
  for (auto& [index, buffer] : buffers_) decoder_.end(buffer.stream);
}

// At most; 0 if the file does not tell.
std::size_t SpeTrace::buffer_count() const {
  if (has_buffer_per_cpu_ && !cores_.empty()) return cores_.size();
  const auto event = event_of_pmu(pmu_type_.value());
  const std::size_t opened = event ? header_.events()[*event].id_count : 0;
  const std::size_t cpus = header_.cpus();
  return has_buffer_per_cpu_ && cpus != 0 ? std::min(opened, cpus) : opened;
}

// Each buffer is in time order, but a quiet one can keep its data until the run ends.
u64 SpeTrace::settled_time() const {
  if (!is_present()) return end_of_time;
  const std::size_t expected = buffer_count();
  if (expected == 0 || buffers_.size() < expected) return 0;
  u64 settled = end_of_time;
  for (const auto& [index, buffer] : buffers_) {
    settled = std::min(settled, buffer.stream.latest_time);
  }
  return settled;
}

}  // namespace addrtop::perf
