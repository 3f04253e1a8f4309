#pragma once

#include <linux/perf_event.h>

#include <optional>

#include "formats/bytes.h"
#include "model/process_event.h"
#include "model/sample.h"

// The kernel's perf records, whether from a ring or from a file. Parsers throw Malformed.
namespace addrtop::perf {

struct Record {
  u32 type;
  u16 misc;
  Bytes body;  // after the header

  explicit Record(Bytes whole) {
    ByteReader in(whole);
    const auto header = in.read<perf_event_header>();
    type = header.type;
    misc = header.misc;
    body = in.rest();
  }
};

// The size of a record's fields: one word for each of these bits that is set.
inline std::size_t size_of_fields(u64 bits) {
  return sizeof(u64) * static_cast<std::size_t>(std::popcount(bits));
}

// The id of a record's event, where its records have one.
std::optional<u64> event_id_of(const perf_event_attr& attr, const Record& record);
// The time of a record that is not a sample.
std::optional<u64> time_of(const perf_event_attr& attr, const Record& record);

// The process event in a record, without its time; nothing for a record of another kind.
std::optional<ProcessEvent> parse_process_event(const Record& record);

}  // namespace addrtop::perf
