#include "support/perf_data.h"

#include <zstd.h>

#include <utility>

namespace test {
namespace {

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;

constexpr uint64_t plain_id = 71;
constexpr uint64_t chained_id = 72;

std::string padded(std::string text) {
  text.resize(text.size() / 8 * 8 + 8);
  return text;
}

std::string record(uint32_t type, uint16_t misc, const std::string& body) {
  return bytes_of(type, misc, static_cast<uint16_t>(8 + body.size())) + body;
}

}  // namespace

PerfData& PerfData::add(uint32_t type, uint16_t misc, const std::string& body) {
  records_ += record(type, misc, body);
  return *this;
}

PerfData& PerfData::add_with_ids(uint32_t type, uint16_t misc, const std::string& body,
                                 uint64_t time) {
  const uint64_t task_and_cpu = 0;
  return add(type, misc, body + bytes_of(task_and_cpu, time, task_and_cpu, plain_id));
}

PerfData& PerfData::sample(const Access& access) {
  std::string body =
      bytes_of(access.chain.empty() ? plain_id : chained_id, access.ip, access.pid, access.tid,
               access.time, access.addr, uint64_t{access.cpu}, access.period);
  if (!access.chain.empty()) body += bytes_of(uint64_t{access.chain.size()});
  for (const uint64_t frame : access.chain) body += bytes_of(frame);
  uint16_t misc = access.ip >> 63 != 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
  if (access.is_exact) misc |= PERF_RECORD_MISC_EXACT_IP;
  return add(PERF_RECORD_SAMPLE, misc, body + bytes_of(access.weight, access.data_src));
}

PerfData& PerfData::comm(uint64_t time, uint32_t pid, uint32_t tid, const std::string& name,
                         bool exec) {
  return add_with_ids(PERF_RECORD_COMM, exec ? PERF_RECORD_MISC_COMM_EXEC : 0,
                      bytes_of(pid, tid) + padded(name), time);
}

PerfData& PerfData::mapping(uint64_t time, uint32_t pid, uint64_t start, uint64_t length,
                            const std::string& path) {
  return add_with_ids(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_DATA,
                      bytes_of(pid, pid, start, length, uint64_t{0}) + padded(path), time);
}

PerfData& PerfData::fork(uint64_t time, uint32_t parent, uint32_t child) {
  return add_with_ids(PERF_RECORD_FORK, 0, bytes_of(child, parent, child, parent, time), time);
}

PerfData& PerfData::lost(uint64_t count) {
  return add_with_ids(PERF_RECORD_LOST, 0, bytes_of(plain_id, count), 1);
}

PerfData& PerfData::lost_samples(uint64_t time, uint64_t count, uint16_t misc) {
  return add_with_ids(PERF_RECORD_LOST_SAMPLES, misc, bytes_of(count), time);
}

PerfData& PerfData::end_round() { return add(68, 0, {}); }

PerfData& PerfData::compress(uint32_t type, std::size_t piece) {
  const std::string plain = std::exchange(records_, {});
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  for (std::size_t start = 0; start < packed.size(); start += piece) {
    const std::string part = packed.substr(start, piece);
    add(type, 0, type == 83 ? bytes_of(uint64_t{part.size()}) + padded(part) : part);
  }
  return *this;
}

std::string PerfData::attr(uint64_t id) const {
  perf_event_attr attr{};
  attr.type = PERF_TYPE_RAW;
  attr.size = attr_size_;
  attr.config = 0x1cd;
  attr.precise_ip = 2;
  attr.sample_id_all = 1;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                     PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT |
                     PERF_SAMPLE_DATA_SRC;
  if (id == chained_id) attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
  std::string bytes = bytes_of(attr);
  bytes.resize(attr_size_, '\x5a');
  return bytes;
}

std::string PerfData::file() const {
  const uint64_t header_size = 104;
  const uint64_t id_size = 8;
  const uint64_t entry_size = attr_size_ + 16;
  const uint64_t attrs_start = header_size + 2 * id_size;
  std::string bytes =
      "PERFILE2" + bytes_of(header_size, entry_size, attrs_start, 2 * entry_size,
                            attrs_start + 2 * entry_size, uint64_t{records_.size()});
  bytes.resize(header_size);
  return bytes + bytes_of(plain_id, chained_id) + attr(plain_id) + bytes_of(header_size, id_size) +
         attr(chained_id) + bytes_of(header_size + id_size, id_size) + records_;
}

std::string PerfData::pipe() const {
  return "PERFILE2" + bytes_of(uint64_t{16}) + record(64, 0, attr(plain_id) + bytes_of(plain_id)) +
         record(64, 0, attr(chained_id) + bytes_of(chained_id)) + records_;
}

}  // namespace test
