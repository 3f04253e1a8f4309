#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <unordered_map>

#include "bpf/event_traits.h"
#include "formats/bytes.h"
#include "formats/data_source_cache.h"
#include "formats/read_limits.h"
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
// The time of one of the kernel's records, where it has one.
std::optional<u64> time_of(const perf_event_attr& attr, const Record& record);

// The thread and the CPU from which a record came that is not a sample, as far as it tells.
struct RecordOrigin {
  std::optional<u32> pid;
  std::optional<u32> tid;
  std::optional<u32> cpu;
};

RecordOrigin origin_of(const perf_event_attr& attr, const Record& record);

// The process event in a record, without its time; nothing for a record of another kind.
std::optional<ProcessEvent> parse_process_event(const Record& record);

// Adds up what perf records say about loss and throttling.
class LossTally {
 public:
  // Counts a record of loss or throttling, and ignores others. `time` is the record's own, if any.
  void count(const Record& record, std::optional<u64> time) {
    ByteReader in(record.body);
    if (record.type == PERF_RECORD_LOST) {
      in.read<u64>();
      counted_samples.add(overrun_, in.read<u64>());
    } else if (record.type == PERF_RECORD_LOST_SAMPLES) {
      counted_samples.add(counter_for(record, time), in.read<u64>());
    } else if (record.type == PERF_RECORD_THROTTLE || record.type == PERF_RECORD_UNTHROTTLE) {
      const auto when = in.read<u64>();
      in.read<u64>();
      count_throttling(record.type == PERF_RECORD_THROTTLE, in.read<u64>(), when);
    }
  }

  [[nodiscard]] u64 lost() const { return dropped_by_hardware_ + std::max(overrun_, summarized_); }
  // The two parts of lost(), for a live ring.
  [[nodiscard]] u64 overrun() const { return overrun_; }
  [[nodiscard]] u64 dropped_by_hardware() const { return dropped_by_hardware_; }
  [[nodiscard]] u64 filtered() const { return filtered_; }
  [[nodiscard]] u64 throttled_ns() const { return throttled_ns_; }

 private:
  static constexpr u16 dropped_by_bpf_filter = 1 << 15;

  u64& counter_for(const Record& record, std::optional<u64> time) {
    if ((record.misc & dropped_by_bpf_filter) != 0) return filtered_;
    // perf 6.1 and later end a file by telling the overruns again, in records without a time.
    return time == 0 ? summarized_ : dropped_by_hardware_;
  }

  void count_throttling(bool begins, u64 stream, u64 time) {
    if (begins) {
      throttled_since_[stream] = time;
    } else if (const auto since = throttled_since_.extract(stream)) {
      throttled_ns_ += time - std::min(time, since.mapped());
    }
  }

  u64 overrun_ = 0;
  u64 summarized_ = 0;
  u64 dropped_by_hardware_ = 0;
  u64 filtered_ = 0;
  u64 throttled_ns_ = 0;
  std::unordered_map<u64, u64> throttled_since_;
};

// How to read one event's samples.
struct SampleLayout {
  perf_event_attr attr;
  u32 traits;        // at_trait bits
  u16 event;         // its index in the run
  u16 counters = 0;  // how many of its group's last values are kept with a sample
  // A file's event that is exact as a rule. Once one of its samples is marked so, the marks decide.
  bool presumes_exact_ip = false;
  bool keeps_trace = false;  // its samples' AUX data becomes a block of theirs
};

// Adds the sample to `out`, and returns it. Throws Malformed. A cache makes it quicker.
Sample& parse_sample(const SampleLayout& layout, const Record& record, SampleBuffer& out,
                     DataSourceCache* data_sources = nullptr);

}  // namespace addrtop::perf
