#include "formats/recording/layout.h"

#include <xxhash.h>

namespace addrtop::recording {
namespace {

template <typename T>
T from_text(std::string_view text) {
  return ByteReader(std::as_bytes(std::span(text))).read<T>();
}

u32 check_of(const ChunkHeader& header) {
  return static_cast<u32>(XXH3_64bits(&header, offsetof(ChunkHeader, header_check)));
}

}  // namespace

FileHeader file_header() { return {from_text<u64>(file_magic), format_version, ~format_version}; }

ChunkHeader header_for(ChunkKind kind, Bytes payload) {
  ChunkHeader header{from_text<u32>(chunk_magic), kind, static_cast<u32>(payload.size()), 0,
                     XXH3_64bits(payload.data(), payload.size())};
  header.header_check = check_of(header);
  return header;
}

bool is_intact(const ChunkHeader& header) {
  return header.magic == from_text<u32>(chunk_magic) && header.header_check == check_of(header);
}

}  // namespace addrtop::recording
