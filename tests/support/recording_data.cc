#include "support/recording_data.h"

#include <xxhash.h>
#include <zstd.h>

#include "support/perf_data.h"

namespace test::by_hand {

using std::uint32_t;
using std::uint64_t;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string sized(const std::string& bytes) { return varint(bytes.size()) + bytes; }

std::string zstd_frame(const std::string& bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1));
  return frame;
}

std::string repeated(const std::string& bytes, std::size_t times) {
  std::string all;
  all.reserve(bytes.size() * times);
  for (std::size_t i = 0; i < times; ++i) all += bytes;
  return all;
}

std::string file_start(const std::string& described) {
  return bytes_of("ADDRTOP", uint32_t{1}, ~uint32_t{1}) + chunk(description, described);
}

std::string chunk_header(uint32_t kind, uint32_t size) {
  const std::string start = "\247CHK" + bytes_of(kind, size);
  return start +
         bytes_of(static_cast<uint32_t>(XXH3_64bits(start.data(), start.size())), uint64_t{0});
}

std::string chunk(uint32_t kind, const std::string& payload) {
  return chunk_header(kind, static_cast<uint32_t>(payload.size())).substr(0, 16) +
         bytes_of(XXH3_64bits(payload.data(), payload.size())) + payload;
}

std::string constant_column(uint64_t id, uint64_t value) {
  return varint(id) + sized(varint(0) + varint(value));
}

std::string plain_column(uint64_t id, const std::vector<uint64_t>& values) {
  uint64_t mask = 0;
  std::string planes;
  for (unsigned position = 0; position < 8; ++position) {
    std::string plane;
    for (const uint64_t value : values) plane += static_cast<char>(value >> 8 * position);
    if (plane.find_first_not_of('\0') == std::string::npos) continue;
    mask |= 1U << position;
    planes += sized(zstd_frame(plane));
  }
  return varint(id) + sized(varint(1) + varint(mask) + planes);
}

std::string extra_column(const std::vector<uint64_t>& words) {
  std::string bytes;
  for (const uint64_t word : words) bytes += varint(word);
  return varint(extra_words) + sized(zstd_frame(bytes));
}

std::string process_event(uint64_t kind, uint64_t time, const std::string& name,
                          const std::string& later_fields) {
  return sized(varint(kind) + varint(time) + repeated(varint(0), 11) + sized(name) + sized("") +
               later_fields);
}

std::string CountsSoFar::bytes() const {
  return varint(settled_time) + varint(filtered) + varint(kept) + varint(lost) +
         repeated(varint(0), 5);
}

}  // namespace test::by_hand
