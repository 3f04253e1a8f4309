#include "formats/perf/record_stream.h"

#include "formats/perf/header.h"

namespace addrtop::perf {
namespace {

// The size of the record at the start of `bytes`, as far as they tell it.
std::size_t size_needed(Bytes bytes) {
  if (bytes.size() < sizeof(perf_event_header)) return sizeof(perf_event_header);
  const std::size_t size = ByteReader(bytes).read<perf_event_header>().size;
  if (size < sizeof(perf_event_header)) throw Malformed("a record has an impossible size");
  return size;
}

}  // namespace

Bytes RecordStream::stored_at_hand() {
  if (unpacking_ || trailing_bytes_ != 0) return {};
  const Bytes buffered = input_.peek(0);
  if (!end_) return buffered;
  const u64 left = *end_ - std::min(*end_, input_.position());
  return buffered.first(std::min<u64>(left, buffered.size()));
}

std::optional<Record> RecordStream::next() {
  while (true) {
    if (unpacking_) {
      if (auto record = next_unpacked()) return record;
      unpacking_ = false;
    }
    auto record = next_stored();
    if (!record && unpacked_start_ != unpacked_.size()) throw Malformed("it ends inside a record");
    if (!record || (record->type != compressed && record->type != compressed2)) return record;

    // One zstd stream runs through all such records, and a record inside can span two of them.
    ByteReader in(record->body);
    packed_ = record->type == compressed2 ? in.take(in.read<u64>()) : in.rest();
    if (!decompressor_) decompressor_.emplace();
    unpacking_ = true;
  }
}

Bytes RecordStream::next_payload() {
  u64 wanted = trailing_bytes_;
  if (end_) wanted = std::min(wanted, *end_ - std::min(*end_, input_.position()));
  if (wanted == 0) return {};
  const Bytes buffered = input_.peek(1);
  const Bytes part = buffered.first(std::min<u64>(wanted, buffered.size()));
  input_.skip(part.size());
  trailing_bytes_ -= part.size();
  return part;
}

std::optional<Record> RecordStream::next_stored() {
  if (trailing_bytes_ != 0 && !input_.skip(std::exchange(trailing_bytes_, 0))) {
    throw Malformed("it ends inside a record");
  }
  if (end_ && input_.position() >= *end_) return {};
  Bytes bytes = input_.peek(sizeof(perf_event_header));
  if (bytes.empty()) return {};
  const std::size_t size = size_needed(bytes);
  bytes = input_.peek(size);
  if (bytes.size() < size || (end_ && input_.position() + size > *end_)) {
    throw Malformed("it ends inside a record");
  }
  input_.skip(size);

  const Record record(bytes.first(size));
  if (record.type == auxtrace) trailing_bytes_ = ByteReader(record.body).read<u64>();
  if (record.type == header_tracing_data) trailing_bytes_ = ByteReader(record.body).read<u32>();
  return record;
}

std::optional<Record> RecordStream::next_unpacked() {
  while (true) {
    const Bytes bytes = Bytes(unpacked_).subspan(unpacked_start_);
    if (const std::size_t size = size_needed(bytes); size <= bytes.size()) {
      unpacked_start_ += size;
      return Record(bytes.first(size));
    }
    const Bytes more = decompressor_.value().continue_stream(packed_);
    if (more.empty()) return {};
    const auto used = static_cast<std::ptrdiff_t>(std::exchange(unpacked_start_, 0));
    unpacked_.erase(unpacked_.begin(), unpacked_.begin() + used);
    unpacked_.insert(unpacked_.end(), more.begin(), more.end());
  }
}

}  // namespace addrtop::perf
