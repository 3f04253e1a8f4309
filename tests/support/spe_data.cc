#include "support/spe_data.h"

#include <array>
#include <random>
#include <sstream>

#include "support/perf_data.h"

namespace test {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

constexpr uint64_t pmu_type = 9;
constexpr uint64_t first_id = 50;
constexpr uint64_t low_56_bits = ~uint64_t{0} >> 8;

template <typename Payload>
std::string packet(uint8_t header, Payload payload) {
  return bytes_of(header, payload);
}

std::string time_conversion(uint64_t recent_tick, uint64_t mask) {
  const uint64_t capabilities = mask != 0 ? 0x101 : 0x1;
  return with_header(
      79, 0,
      bytes_of(uint64_t{spe_shift}, uint64_t{spe_mult}, spe_zero, recent_tick, mask, capabilities));
}

std::string attr() {
  perf_event_attr attr{};
  attr.type = pmu_type;
  attr.size = PERF_ATTR_SIZE_VER7;
  attr.config = 1;
  attr.sample_period = spe_period;
  attr.sample_id_all = 1;
  attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                     PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC |
                     PERF_SAMPLE_IDENTIFIER;
  return bytes_of(attr).substr(0, PERF_ATTR_SIZE_VER7);
}

}  // namespace

uint64_t ns_of_tick(uint64_t tick) {
  return spe_zero + static_cast<uint64_t>(__uint128_t{tick} * spe_mult >> spe_shift);
}

std::string SpeRecord::bytes() const {
  const uint64_t non_secure = uint64_t{1} << 63;
  const uint64_t exception_level = (ip >> 63) << 61;
  std::string out = packet(0xb0, (ip & low_56_bits) | non_secure | exception_level);
  if (context) out += packet(0x64, *context);
  if (is_access()) {
    out += packet(0x49, static_cast<uint8_t>(subclass | (kind == Kind::store ? 1 : 0)));
  } else {
    out += packet(kind == Kind::branch ? 0x4a : 0x48, uint8_t{0});
  }
  out += packet(0x52, events) + packet(0x99, issue_latency) + packet(0x98, latency);
  if (has_vendor_packets)
    out += packet(0x9e, uint16_t{0x7101}) + '\x21' + packet(0x98, uint16_t{7});
  if (is_access()) {
    out += packet(0xb2, (addr & low_56_bits) | uint64_t{tag} << 56);
    out += packet(0x9a, translation_latency) + packet(0xb3, physical | non_secure);
  }
  if (kind == Kind::branch) out += packet(0xb1, ((ip + 64) & low_56_bits) | non_secure);
  if (source) out += packet(0x43, *source);
  out.append(padding, '\0');
  return out + (tick ? packet(0x71, *tick) : "\x01");
}

std::vector<SpeRecord> varied_spe_records(std::size_t count) {
  using Kind = SpeRecord::Kind;
  std::mt19937_64 random(1);
  const auto one_of = [&random](const auto& choices) { return choices[random() % choices.size()]; };
  std::vector<SpeRecord> records(count);
  uint64_t tick = first_tick;
  for (SpeRecord& record : records) {
    const uint64_t half = random() % 8 == 0 ? 0xffff'8000'0000'0000 : 0xaaaa'0000'0000;
    record.kind = one_of(std::array{Kind::load, Kind::load, Kind::load, Kind::load, Kind::store,
                                    Kind::store, Kind::branch, Kind::other});
    record.ip = half + random() % 1000 * 4;
    record.addr = half + 0x100000 + random() % 0x40000;
    record.tag = static_cast<uint8_t>(random());
    record.latency = static_cast<uint16_t>(random() % 600);
    record.issue_latency = static_cast<uint16_t>(random() % 50);
    record.translation_latency = static_cast<uint16_t>(random() % 50);
    record.physical = random() >> 20;
    record.events = static_cast<uint16_t>(0x2 | (random() & 0x73c));
    record.subclass = one_of(std::array<uint8_t, 3>{0x00, 0x04, 0x10});
    if (record.kind == Kind::load) {
      record.source = one_of(std::array<uint8_t, 8>{0x0, 0x8, 0x9, 0xa, 0xb, 0xc, 0xd, 0xe});
    }
    record.tick = tick += 10;
    record.padding = static_cast<unsigned>(random() % 12);
    record.has_vendor_packets = random() % 16 == 0;
  }
  return records;
}

std::string spe_bytes(const std::vector<SpeRecord>& records) {
  std::string bytes;
  for (const SpeRecord& record : records) bytes += record.bytes();
  return bytes;
}

SpeFile::SpeFile(std::vector<uint64_t> midrs, uint64_t buffers)
    : midrs_(std::move(midrs)), positions_(buffers) {
  std::string info = bytes_of(uint64_t{4});
  if (midrs_.size() == 1) {
    info += bytes_of(pmu_type, uint64_t{1});
  } else {
    info += bytes_of(uint64_t{2}, uint64_t{4}, pmu_type, uint64_t{midrs_.size()});
    for (uint64_t cpu = 0; cpu < midrs_.size(); ++cpu) {
      info += bytes_of(uint64_t{0x1010101010101010}, cpu, uint64_t{3}, midrs_[cpu], pmu_type,
                       uint64_t{256});
    }
  }
  records_ = time_conversion(0, 0) + with_header(70, 0, info);
}

SpeFile& SpeFile::short_counter(uint64_t recent_tick, uint64_t mask) {
  records_ += time_conversion(recent_tick, mask);
  return *this;
}

SpeFile& SpeFile::comm(uint64_t time, uint32_t pid, uint32_t tid, const std::string& name) {
  return side(PERF_RECORD_COMM, 0, bytes_of(pid, tid) + in_words(name + '\0'), time, 0, pid, tid);
}

SpeFile& SpeFile::side(uint32_t type, uint16_t misc, const std::string& body, uint64_t time,
                       uint32_t cpu, uint32_t pid, uint32_t tid) {
  records_ += with_header(type, misc, body + bytes_of(pid, tid, time, uint64_t{cpu}, first_id));
  return *this;
}

SpeFile& SpeFile::chunk(const std::string& bytes, uint32_t cpu, uint32_t tid) {
  const uint32_t buffer = cpu == no_id ? 0 : cpu;
  const std::string data = in_words(bytes);
  records_ += with_header(71, 0,
                          bytes_of(uint64_t{data.size()}, positions_.at(buffer), uint64_t{0},
                                   buffer, tid, cpu, uint32_t{0}));
  records_ += data;
  positions_[buffer] += bytes.size();
  return *this;
}

SpeFile& SpeFile::end_round() {
  records_ += with_header(68, 0, {});
  return *this;
}

std::string SpeFile::ids() const {
  std::string bytes;
  for (uint64_t index = 0; index < positions_.size(); ++index) bytes += bytes_of(first_id + index);
  return bytes;
}

std::string SpeFile::cpu_id() const {
  std::ostringstream text;
  text << "0x00000000" << std::hex << midrs_[0];
  std::string bytes = text.str();
  bytes.resize(60);
  return bytes_of(uint32_t{60}) + bytes;
}

std::string SpeFile::file() const {
  const uint64_t header_size = 104;
  const uint64_t entry_size = PERF_ATTR_SIZE_VER7 + 16;
  const uint64_t attr_start = header_size + ids().size();
  const uint64_t data_start = attr_start + entry_size;
  const uint64_t cpu_id_bit = 1U << 9;
  std::string bytes =
      "PERFILE2" + bytes_of(header_size, entry_size, attr_start, entry_size, data_start,
                            uint64_t{records_.size()}, uint64_t{0}, uint64_t{0}, cpu_id_bit);
  bytes.resize(header_size);
  return bytes + ids() + attr() + bytes_of(header_size, uint64_t{ids().size()}) + records_ +
         bytes_of(data_start + records_.size() + 16, uint64_t{cpu_id().size()}) + cpu_id();
}

std::string SpeFile::pipe() const {
  return "PERFILE2" + bytes_of(uint64_t{16}) + with_header(64, 0, attr() + ids()) +
         with_header(80, 0, bytes_of(uint64_t{9}) + cpu_id()) + records_;
}

}  // namespace test
