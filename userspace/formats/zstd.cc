#include "formats/zstd.h"

#define ZSTD_STATIC_LINKING_ONLY  // for the name of one parameter
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>

#include "formats/read_limits.h"

namespace addrtop {
namespace {

// Columns gain little from more, and the consumer's CPU time is the headline.
constexpr int compression_level = 1;
constexpr int nearby_hash_bits = 12;

// The library's default, which is what its highest level needs.
constexpr ReadLimit stream_window{u64{1} << ZSTD_WINDOWLOG_LIMIT_DEFAULT, "for a zstd window",
                                  ReadLimit::Unit::bytes};

std::size_t checked(std::size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) stream_window.refuse();
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  if (ZSTD_isError(result) != 0) throw Malformed(ZSTD_getErrorName(result));
  return result;
}

void grow(std::vector<std::byte>& buffer, std::size_t size) {
  buffer.resize(std::max(buffer.size(), size));
}

}  // namespace

Compressor::Compressor(Repeats repeats) : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc();
  // A library that refuses one of these still makes valid frames.
  const auto set = [this](ZSTD_cParameter parameter, int value) {
    ZSTD_CCtx_setParameter(context_.get(), parameter, value);
  };
  set(ZSTD_c_compressionLevel, compression_level);
  if (repeats == Repeats::sought_nearby) set(ZSTD_c_hashLog, nearby_hash_bits);
  if (repeats != Repeats::ignored) return;
  // The search then steps over everything, and what is left is the Huffman coding of single bytes.
  set(ZSTD_c_targetLength, ZSTD_TARGETLENGTH_MAX);
  set(ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
  set(ZSTD_c_minMatch, ZSTD_MINMATCH_MAX);
  set(ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
}

Bytes Compressor::compress(Bytes plain) {
  grow(output_, ZSTD_compressBound(plain.size()));
  return Bytes(output_).first(checked(
      ZSTD_compress2(context_.get(), output_.data(), output_.size(), plain.data(), plain.size())));
}

Decompressor::Decompressor() : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!context_) throw std::bad_alloc();
}

Bytes Decompressor::decompress(Bytes frame, std::size_t max_size) {
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR)
    throw Malformed("compressed data does not tell its size");
  ReadLimit{max_size, "unpacked from a chunk", ReadLimit::Unit::bytes}.check(size);
  grow(output_, size);
  return Bytes(output_).first(checked(
      ZSTD_decompressDCtx(context_.get(), output_.data(), size, frame.data(), frame.size())));
}

void Decompressor::decompress_into(Bytes frame, std::span<std::byte> plain) {
  if (ZSTD_getFrameContentSize(frame.data(), frame.size()) != plain.size() ||
      checked(ZSTD_decompressDCtx(context_.get(), plain.data(), plain.size(), frame.data(),
                                  frame.size())) != plain.size()) {
    throw Malformed("compressed data has a wrong size");
  }
}

Bytes Decompressor::continue_stream(Bytes& input) {
  grow(output_, ZSTD_DStreamOutSize());
  ZSTD_inBuffer from{input.data(), input.size(), 0};
  ZSTD_outBuffer to{output_.data(), output_.size(), 0};
  do {
    checked(ZSTD_decompressStream(context_.get(), &to, &from));
  } while (to.pos == 0 && from.pos < from.size);
  input = input.subspan(from.pos);
  return Bytes(output_).first(to.pos);
}

}  // namespace addrtop
