#pragma once

#include <xxhash.h>

#include "formats/bytes.h"

// The container of a recording. docs/format.md specifies it.
namespace addrtop::recording {

constexpr std::string_view file_magic{"ADDRTOP\0", 8};
constexpr u32 format_version = 1;

struct FileHeader {
  u64 magic;
  u32 version;
  u32 inverted_version;  // tells a damaged header from a newer one
};
static_assert(sizeof(FileHeader) == 16);

enum class ChunkKind : u32 {
  info = 1,
  samples,
  process_events,
  checkpoint,
  end,
  warning,
  embedded_file
};

// After damage, a reader finds the next chunk by these bytes.
constexpr std::string_view chunk_magic =
    "\xa7"
    "CHK";
constexpr u32 max_chunk_size = u32{64} << 20;

struct ChunkHeader {
  u32 magic;
  ChunkKind kind;
  u32 size;
  u32 header_check;  // so that a damaged size is never trusted
  u64 payload_check;

  bool operator==(const ChunkHeader&) const = default;
};
static_assert(sizeof(ChunkHeader) == 24);

template <typename T>
T from_text(std::string_view text) {
  return ByteReader(std::as_bytes(std::span(text))).read<T>();
}

inline u32 check_of(const ChunkHeader& header) {
  return static_cast<u32>(XXH3_64bits(&header, offsetof(ChunkHeader, header_check)));
}

inline FileHeader file_header() {
  return {from_text<u64>(file_magic), format_version, ~format_version};
}

inline ChunkHeader header_for(ChunkKind kind, Bytes payload) {
  ChunkHeader header{from_text<u32>(chunk_magic), kind, static_cast<u32>(payload.size()), 0,
                     XXH3_64bits(payload.data(), payload.size())};
  header.header_check = check_of(header);
  return header;
}

inline bool is_intact(const ChunkHeader& header) {
  return header.magic == from_text<u32>(chunk_magic) && header.header_check == check_of(header);
}

}  // namespace addrtop::recording
