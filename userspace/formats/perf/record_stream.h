#pragma once

#include "formats/input_file.h"
#include "formats/perf/records.h"
#include "formats/zstd.h"

namespace addrtop::perf {

// The records of a perf.data file one by one, with the compressed ones unpacked.
class RecordStream {
 public:
  // Without an `end`, the records run to the end of the file.
  RecordStream(InputFile& input, std::optional<u64> end) : input_(input), end_(end) {}

  // The next record, valid until the next call; nothing at the end. Throws Malformed where the
  // following record cannot be found.
  std::optional<Record> next();
  // Calls `take` with each whole SAMPLE record that follows and is at hand, which may be none: a
  // quicker way than next(). It ends the life of the record.
  template <typename Take>
  void take_samples(Take take) {
    const Bytes buffered = stored_at_hand();
    Bytes rest = buffered;
    while (rest.size() >= sizeof(perf_event_header)) {
      const auto header = ByteReader(rest).read<perf_event_header>();
      if (header.type != PERF_RECORD_SAMPLE || header.size < sizeof header ||
          header.size > rest.size()) {
        break;
      }
      take(Record(rest.first(header.size)));
      rest = rest.subspan(header.size);
    }
    input_.skip(buffered.size() - rest.size());
  }
  // The next part of the data that follows an AUXTRACE record; empty at its end, or the file's.
  // It ends the life of the record, and of the part before.
  Bytes next_payload();

 private:
  Bytes stored_at_hand();
  std::optional<Record> next_stored();
  std::optional<Record> next_unpacked();

  InputFile& input_;
  std::optional<u64> end_;
  u64 trailing_bytes_ = 0;  // a payload that follows the last record without being counted in it
  std::optional<Decompressor> decompressor_;
  bool unpacking_ = false;
  Bytes packed_;
  std::vector<std::byte> unpacked_;
  std::size_t unpacked_start_ = 0;
};

}  // namespace addrtop::perf
