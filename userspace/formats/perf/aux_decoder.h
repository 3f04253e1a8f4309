#pragma once

#include <functional>

#include "formats/perf/header.h"

namespace addrtop::perf {

// The body of an AUXTRACE record, which the hardware's bytes follow.
struct AuxChunk {
  static constexpr u32 unset = ~u32{0};

  u64 size;
  u64 position;  // of the first byte, among all that the buffer has had
  u64 reference;
  u32 buffer;
  u32 tid;  // a CPU's buffer is labelled with the first thread of the target, but holds them all
  u32 cpu;
  u32 reserved;
};

// The body of PERF_RECORD_AUX, by which the kernel tells of a stretch of such bytes.
struct AuxNotice {
  u64 position;
  u64 size;
  u64 flags;
};

constexpr ReadLimit aux_buffers{u64{1} << 18, "AUX buffers"};

// perf pads each chunk to 8 bytes, which must not end up inside a packet that the next one ends.
// This is the size of `stored` bytes without that, if the next chunk is `distance` further on.
inline std::size_t without_padding(std::size_t stored, u64 distance) {
  return distance != 0 && distance < stored && stored - distance < 8 ? distance : stored;
}

// Makes samples of what hardware has written into AUX buffers: SPE's records, or a processor
// trace. Parsers throw Malformed.
class AuxDecoder {
 public:
  struct Output {
    SampleBuffer& out;
    std::function<void()> flush;           // for whenever `out` has a batch
    std::function<void(u64 time)> settle;  // says that no earlier sample is still to come
  };

  virtual ~AuxDecoder() = default;

  // Changes what the header says of the run into what the decoded samples are.
  virtual void describe(RunInfo& info) const = 0;

  // These two take the file's other records and events, and ignore what does not concern them.
  virtual void absorb(const perf_event_attr& attr, const Record& record) = 0;
  virtual void apply(const ProcessEvent& event) = 0;

  virtual void begin_chunk(const AuxChunk& chunk) = 0;
  virtual void add_data(Bytes bytes, const Output& output) = 0;
  // Returns the time before which no sample is still to come.
  virtual u64 end_round(const Output& output) = 0;
  virtual void finish(const Output& output) = 0;

  // What was filtered and lost so far.
  [[nodiscard]] virtual Totals totals() const = 0;
  [[nodiscard]] virtual bool is_damaged() const = 0;
  // Each goes after the name of the file.
  [[nodiscard]] virtual std::vector<std::string> warnings() const = 0;
};

}  // namespace addrtop::perf
