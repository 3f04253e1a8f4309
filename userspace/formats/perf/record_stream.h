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

  // Nothing at the end. The record is valid until the next call. Throws Malformed where the
  // following record cannot be found.
  std::optional<Record> next();
  // The whole SAMPLE records that follow and are at hand, which may be none: a quicker way than
  // next() to take them. It ends the life of the record.
  Bytes next_samples();
  // The next part of the data that follows an AUXTRACE record; empty at its end, or the file's.
  // It ends the life of the record, and of the part before.
  Bytes next_payload();

 private:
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
