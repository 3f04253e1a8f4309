#include "formats/spe/decoder.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include "model/units.h"

namespace addrtop::spe {
namespace {

// Room for two words of padding and a packet.
constexpr std::size_t inside_margin = 2 * sizeof(u64) + AT_SPE_MAX_PACKET;

// What a first byte tells of a packet that just gives a field its value. A table in place of
// branches, since no CPU predicts the next packet's kind.
struct PlainPacket {
  static constexpr u32 is_not_plain = u32{1} << 31;

  u64 payload_mask = 0;
  u32 field_bit = is_not_plain;  // 0 for a field that means nothing here
  u16 payload_class = 0;
  u8 field = 0;
};

// Asks the parser that BPF shares, so that the two cannot disagree.
std::array<PlainPacket, 256> list_plain_packets() {
  std::array<PlainPacket, 256> packets;
  for (std::size_t header = 0; header < packets.size(); ++header) {
    const auto read_with = [header](u8 filling) {
      std::array<u8, AT_SPE_MAX_PACKET> bytes{};
      bytes.fill(filling);
      bytes[0] = static_cast<u8>(header);
      return at_spe_read_packet(bytes.data(), 0);
    };
    // An extended header is padding before zeroes.
    const at_spe_packet empty = read_with(0);
    if (empty.field >= AT_SPE_TIMESTAMP && empty.field != AT_SPE_UNKNOWN) continue;
    packets.at(header) = {read_with(0xff).payload ^ empty.payload,
                          empty.field == AT_SPE_UNKNOWN ? 0 : 1U << empty.field,
                          static_cast<u16>(empty.payload), static_cast<u8>(empty.field)};
  }
  return packets;
}

// Takes plain packets that start up to `last`, as long as their fields are new to the record.
// Returns the start of the first that it leaves.
const u8* add_plain_packets(at_spe_parser& parser, const u8* next, const u8* last) {
  static const std::array<PlainPacket, 256> packets = list_plain_packets();
  const u32 opener = packets[*next].field;
  const u32 before = parser.present;
  // The first field opens the record, which a meaningless one does not.
  if (before == 0 && opener == AT_SPE_UNKNOWN) return next;
  u32 present = before | PlainPacket::is_not_plain;
  while (next <= last) {
    const u32 header = *next;
    const PlainPacket& packet = packets[header];
    if ((present & packet.field_bit) != 0) break;
    present |= packet.field_bit;
    parser.values[packet.field] =
        (at_spe_load(next + 1) & packet.payload_mask) | packet.payload_class;
    // Not from the table, since the next packet would wait for that load.
    next += 1 + at_spe_payload_length(header);
  }
  parser.present = present & ~PlainPacket::is_not_plain;
  if (before == 0) parser.opener = opener;
  return next;
}

// The zeroes at the start, up to two words of them, without a branch on their number.
std::size_t count_padding(const u8* bytes) {
  const auto zeroes_in = [](u64 word) {
    const u64 top_bit = u64{1} << 63;
    return static_cast<std::size_t>(std::countr_zero(word | top_bit)) / 8 + (word == 0 ? 1 : 0);
  };
  const std::size_t first = zeroes_in(at_spe_load(bytes));
  return first + (zeroes_in(at_spe_load(bytes + 8)) & -(first / 8));
}

}  // namespace

void Decoder::decode_part(Stream& stream, const Chunk& chunk, Bytes bytes, SampleBuffer& out) {
  origin_ = origin_of(chunk, extra_);
  if (tasks_ != nullptr) finder_.emplace(*tasks_);
  const u64 end_position = chunk.position + bytes.size();
  while (!bytes.empty()) {
    const bool is_at_edge = stream.cut_size != 0 || bytes.size() < inside_margin;
    bytes = is_at_edge ? decode_at_edge(stream, bytes, end_position - bytes.size(), out)
                       : decode_inside(stream, bytes, end_position, out);
  }
  collect_damage(stream.parser);
}

// Returns the bytes that are too near the end.
Bytes Decoder::decode_inside(Stream& stream, Bytes bytes, u64 end_position, SampleBuffer& out) {
  const auto* next = reinterpret_cast<const u8*>(bytes.data());
  const u8* const end = next + bytes.size();
  for (const u8* const last = end - inside_margin; next <= last;) {
    next = add_plain_packets(stream.parser, next, last);
    if (next > last) break;
    next += count_padding(next);
    const auto packet = at_spe_read_packet(next, end_position - static_cast<u64>(end - next));
    next += packet.length;
    if (at_spe_add_packet(&stream.parser, packet.field, packet.payload)) use_record(stream, out);
  }
  return bytes.last(static_cast<std::size_t>(end - next));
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
  if (at_spe_is_access(&record)) {
    add_sample(record, out);
  } else {
    ++filtered_;
  }
  if (at_spe_has(&record, AT_SPE_TIMESTAMP) && origin_.clock.mult != 0) {
    stream.latest_time =
        std::max(stream.latest_time, at_spe_time(&origin_.clock, record.values[AT_SPE_TIMESTAMP]));
  }
  at_spe_next_record(&record);
}

// It is made in its final place, since copying fields that were just stored stalls the CPU.
void Decoder::add_sample(const at_spe_parser& record, SampleBuffer& out) {
  static constexpr Sample blank{};
  std::array<u64, AT_SPE_MAX_EXTRA_WORDS> extra{};
  const u16 extra_size = at_spe_write_extra(extra.data(), &record, &origin_);
  Sample& sample = out.add(blank, std::span(extra).first(extra_size));
  at_spe_start_sample(&sample, &record, &origin_);
  sample.extra_words = extra_size;
  sample.flags |= AT_HAS_DATA_SRC;
  sample.data_src = at_spe_data_src(&record, origin_.core);
  data_sources_.decode(sample);
  at_spe_set_task(&sample, at_spe_stated_task(&record, &origin_));
  if (finder_) finder_->complete(sample);
}

void Decoder::collect_damage(at_spe_parser& parser) {
  damage_.packets += std::exchange(parser.damaged_packets, 0);
  damage_.records += std::exchange(parser.lost_records, 0);
}

void Gaps::count(u64 flags) {
  if ((flags & PERF_AUX_FLAG_TRUNCATED) != 0) ++truncated;
  if ((flags & PERF_AUX_FLAG_PARTIAL) != 0) ++partial;
  if ((flags & PERF_AUX_FLAG_COLLISION) != 0) ++collisions;
}

std::vector<std::string> describe_losses(const Damage& damage, const Gaps& gaps) {
  std::vector<std::string> warnings;
  if (damage.packets != 0 || damage.records != 0) {
    warnings.push_back(fmt::format("has {}; {} spoiled or cut short, and counted as lost",
                                   counted(damage.packets, "damaged SPE packet"),
                                   counted(damage.records, "record")));
  }
  if (gaps.truncated != 0) {
    warnings.push_back(fmt::format(
        "lacks an unknown number of samples: the SPE buffer was full {} (truncated); use a "
        "larger buffer or a longer period",
        counted(gaps.truncated, "time")));
  }
  if (gaps.partial != 0) {
    warnings.push_back(
        fmt::format("has {} whose last record is partial", counted(gaps.partial, "SPE chunk")));
  }
  if (gaps.collisions != 0) {
    warnings.push_back(fmt::format(
        "has {} with collisions: samples were dropped while another was under way; use a longer "
        "period",
        counted(gaps.collisions, "SPE chunk")));
  }
  return warnings;
}

}  // namespace addrtop::spe
