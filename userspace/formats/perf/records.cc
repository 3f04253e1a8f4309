#include "formats/perf/records.h"

#include <sys/mman.h>

namespace addrtop::perf {
namespace {

// A record that is not a sample ends with TID, TIME, ID, STREAM_ID, CPU and IDENTIFIER.
u64 read_from_trailer(const perf_event_attr& attr, const Record& record, u64 field_and_later) {
  const std::size_t distance = size_of_fields(attr.sample_type & field_and_later);
  if (distance > record.body.size()) throw Malformed("a record lacks its ids");
  return ByteReader(record.body.last(distance)).read<u64>();
}

constexpr u64 id_and_later =
    PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

ProcessEvent parse_mapping(const Record& record) {
  ByteReader in(record.body);
  ProcessEvent event{.kind = ProcessEvent::Kind::mapping};
  event.pid = in.read<u32>();
  event.tid = in.read<u32>();
  event.start = in.read<u64>();
  event.length = in.read<u64>();
  event.file_offset = in.read<u64>();
  if (record.type == PERF_RECORD_MMAP) {
    event.protection =
        (record.misc & PERF_RECORD_MISC_MMAP_DATA) != 0 ? PROT_READ : PROT_READ | PROT_EXEC;
  } else {
    ByteReader file(in.take(24));
    if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      event.build_id = as_text(file.take(static_cast<u8>(file.read<u32>())));
    } else {
      event.device = u64{file.read<u32>()} << 32;
      event.device |= file.read<u32>();
      event.inode = file.read<u64>();
    }
    event.protection = in.read<u32>();
    event.map_flags = in.read<u32>();
  }
  event.name = in.padded_text(in.rest().size());
  return event;
}

}  // namespace

std::optional<u64> event_id_of(const perf_event_attr& attr, const Record& record) {
  const bool identified = (attr.sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
  if (!identified && (attr.sample_type & PERF_SAMPLE_ID) == 0) return {};
  if (record.type != PERF_RECORD_SAMPLE) {
    if (attr.sample_id_all == 0) return {};
    return read_from_trailer(attr, record, identified ? u64{PERF_SAMPLE_IDENTIFIER} : id_and_later);
  }
  constexpr u64 before_id = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
  ByteReader in(record.body);
  if (!identified) in.take(size_of_fields(attr.sample_type & before_id));
  return in.read<u64>();
}

std::optional<u64> time_of(const perf_event_attr& attr, const Record& record) {
  if ((attr.sample_type & PERF_SAMPLE_TIME) == 0) return {};
  if (record.type == PERF_RECORD_SAMPLE) {
    constexpr u64 before_time = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    ByteReader in(record.body);
    in.take(size_of_fields(attr.sample_type & before_time));
    return in.read<u64>();
  }
  if (attr.sample_id_all == 0) return {};
  return read_from_trailer(attr, record, PERF_SAMPLE_TIME | id_and_later);
}

RecordOrigin origin_of(const perf_event_attr& attr, const Record& record) {
  RecordOrigin origin;
  if (attr.sample_id_all == 0) return origin;
  if ((attr.sample_type & PERF_SAMPLE_TID) != 0) {
    const u64 ids =
        read_from_trailer(attr, record, PERF_SAMPLE_TID | PERF_SAMPLE_TIME | id_and_later);
    origin.pid = static_cast<u32>(ids);
    origin.tid = static_cast<u32>(ids >> 32);
  }
  if ((attr.sample_type & PERF_SAMPLE_CPU) != 0) {
    origin.cpu =
        static_cast<u32>(read_from_trailer(attr, record, PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER));
  }
  return origin;
}

std::optional<ProcessEvent> parse_process_event(const Record& record) {
  using Kind = ProcessEvent::Kind;
  ByteReader in(record.body);
  ProcessEvent event;
  switch (record.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: return parse_mapping(record);
    case PERF_RECORD_COMM:
      event.kind = (record.misc & PERF_RECORD_MISC_COMM_EXEC) != 0 ? Kind::exec : Kind::rename;
      event.pid = in.read<u32>();
      event.tid = in.read<u32>();
      event.name = in.padded_text(in.rest().size());
      return event;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
      // perf makes these up for processes that it found running: they inherit nothing.
      if ((record.misc & PERF_RECORD_MISC_FORK_EXEC) != 0) return {};
      event.kind = record.type == PERF_RECORD_FORK ? Kind::fork : Kind::exit;
      event.pid = in.read<u32>();
      event.parent_pid = in.read<u32>();
      event.tid = in.read<u32>();
      event.parent_tid = in.read<u32>();
      return event;
    case PERF_RECORD_CGROUP:
      event.kind = Kind::cgroup;
      event.inode = in.read<u64>();
      event.name = in.padded_text(in.rest().size());
      return event;
    case PERF_RECORD_KSYMBOL:
      event.kind = Kind::symbol;
      event.pid = kernel_pid;
      event.start = in.read<u64>();
      event.length = in.read<u32>();
      in.read<u16>();  // its type
      if ((in.read<u16>() & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) == 0)
        event.name = in.padded_text(in.rest().size());
      return event;
    default: return {};
  }
}

}  // namespace addrtop::perf
