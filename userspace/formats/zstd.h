#pragma once

#include <memory>

#include "formats/bytes.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

// zstd. Results point into the object, and expire at its next call. Bad input throws Malformed.
namespace addrtop {

class Compressor {
 public:
  // `sought_nearby` is for a few KiB, and has a smaller table.
  enum class Repeats { sought, sought_nearby, ignored };

  explicit Compressor(Repeats repeats);
  Compressor() : Compressor(Repeats::sought) {}
  // Compresses into one zstd frame.
  Bytes compress(Bytes plain);

 private:
  std::unique_ptr<ZSTD_CCtx_s, std::size_t (*)(ZSTD_CCtx_s*)> context_;
  std::vector<std::byte> output_;
};

class Decompressor {
 public:
  Decompressor();
  // Decompresses one whole zstd frame.
  Bytes decompress(Bytes frame, std::size_t max_size);
  // Decompresses one whole zstd frame that fills `plain` exactly.
  void decompress_into(Bytes frame, std::span<std::byte> plain);
  // The next piece of a stream, taken from the front of `input`. Empty once it needs more input.
  Bytes continue_stream(Bytes& input);

 private:
  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> context_;
  std::vector<std::byte> output_;
};

}  // namespace addrtop
