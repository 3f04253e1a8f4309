#include "support/trace_file.h"

#include <sys/mman.h>

#include "support/perf_data.h"

namespace test {
namespace {

constexpr std::uint64_t tracer_type = 11;
constexpr std::uint64_t tracer_id = 1;
constexpr std::uint64_t sampler_id = 2;

template <typename... Numbers>
std::string words_of(Numbers... numbers) {
  return bytes_of(static_cast<std::uint64_t>(numbers)...);
}

}  // namespace

TraceFile::TraceFile(const Setup& setup, std::span<const MappedCode> code) : setup_(setup) {
  records_ = with_header(70, 0, description());
  add_side(PERF_RECORD_COMM, 0, bytes_of(pid, pid) + in_words(std::string("traced") + '\0'), 10);
  for (const MappedCode& mapped : code) {
    add_side(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID,
             bytes_of(pid, pid, mapped.start, mapped.end - mapped.start, mapped.file_offset, 20) +
                 mapped.build_id + bytes_of(PROT_READ | PROT_EXEC, MAP_PRIVATE) +
                 in_words(mapped.path + '\0'),
             20);
  }
  add_side(PERF_RECORD_ITRACE_START, 0, bytes_of(pid, pid), 30);
}

std::uint64_t TraceFile::config() const {
  // Branches and timestamps for Intel PT, and the thread's id for CoreSight.
  if (setup_.kind == Kind::pt) return setup_.compresses_returns ? 0x2401 : 0x2c01;
  return setup_.kind == Kind::bts ? 0 : 0x4000;
}

std::string TraceFile::description() const {
  const bool snapshots = setup_.is_of_snapshots || setup_.has_samples;
  if (setup_.kind == Kind::pt)
    return words_of(1, tracer_type, 0, 1, 0, 1, 0x400, 0x800, 3, snapshots, 1, 0x200, 0x3c000, 0, 0,
                    2, 0, 0);
  if (setup_.kind == Kind::bts) return words_of(2, tracer_type, 0, 1, 0, 0, snapshots);
  const std::string start = words_of(3, 1, tracer_type << 32 | 1, snapshots);
  if (setup_.kind == Kind::etm)
    return start + words_of(0x4040404040404040, 0, 7, 0x40, etm_id, 0x28000ea1, 0x4100f442,
                            0x20001088, 0, 0x8c);
  return start + words_of(0x5050505050505050, 0, 8, 0x40, etm_id, 0x28000ca1, 0x4100fff0,
                          0x20001088, 0, 0x88, 0x47705a13);
}

void TraceFile::add_side(std::uint32_t type, std::uint16_t misc, const std::string& body,
                         std::uint64_t time) {
  records_ += with_header(type, misc, body + bytes_of(pid, pid) + words_of(time, 0, tracer_id));
}

TraceFile& TraceFile::trace(const std::string& bytes, std::uint64_t flags, std::size_t chunk_size) {
  constexpr std::uint64_t unformatted = 0x100;
  add_side(PERF_RECORD_AUX, 0,
           words_of(position_, bytes.size(), flags | (setup_.kind == Kind::ete ? unformatted : 0)),
           ++time_);
  // BTS has a buffer for each thread.
  const std::uint32_t cpu = setup_.kind == Kind::bts ? ~0U : 0;
  for (std::size_t start = 0; start < bytes.size(); start += chunk_size) {
    const std::string chunk = bytes.substr(start, chunk_size);
    records_ += with_header(
        71, 0,
        words_of(in_words(chunk).size(), position_, first_trace_time) + bytes_of(0, pid, cpu, 0));
    records_ += in_words(chunk);
    position_ += chunk.size();
  }
  return *this;
}

TraceFile& TraceFile::switch_at(std::uint64_t time, bool leaves) {
  add_side(PERF_RECORD_SWITCH, leaves ? PERF_RECORD_MISC_SWITCH_OUT : 0, "", time);
  return *this;
}

TraceFile& TraceFile::sample(std::uint64_t ip, const std::string& trace) {
  records_ += with_header(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
                          words_of(sampler_id, ip) + bytes_of(pid, pid) +
                              words_of(++time_, 0, in_words(trace).size()) + in_words(trace));
  return *this;
}

std::string TraceFile::file() const {
  constexpr std::uint64_t header_size = 104;
  constexpr std::uint64_t entry_size = PERF_ATTR_SIZE_VER7 + 16;
  perf_event_attr attr{};
  attr.type = tracer_type;
  attr.size = PERF_ATTR_SIZE_VER7;
  attr.config = config();
  attr.sample_period = 1;
  attr.sample_id_all = attr.exclude_kernel = 1;
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                     PERF_SAMPLE_CPU;
  std::string attrs = bytes_of(attr).substr(0, attr.size) + words_of(header_size, 8);
  if (setup_.has_samples) {
    attr.type = PERF_TYPE_HARDWARE;
    attr.config = PERF_COUNT_HW_CPU_CYCLES;
    attr.sample_type |= PERF_SAMPLE_AUX;
    attrs += bytes_of(attr).substr(0, attr.size) + words_of(header_size + 8, 8);
  }
  const std::uint64_t attrs_start = header_size + 16;
  std::string header = "PERFILE2" + words_of(header_size, entry_size, attrs_start, attrs.size(),
                                             attrs_start + attrs.size(), records_.size());
  header.resize(header_size);
  return header + words_of(tracer_id, sampler_id) + attrs + records_;
}

}  // namespace test
