#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <new>

#include "system/output.h"

namespace addrtop {

class GzipOutput {
 public:
  explicit GzipOutput(Output& output) : output_(output) {
    constexpr int with_gzip_header = MAX_WBITS + 16;
    if (deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, with_gzip_header, 8,
                     Z_DEFAULT_STRATEGY) != Z_OK)
      throw std::bad_alloc();
  }
  GzipOutput(const GzipOutput&) = delete;
  GzipOutput& operator=(const GzipOutput&) = delete;
  ~GzipOutput() { deflateEnd(&stream_); }

  void append(std::string_view bytes) { compress(bytes, Z_NO_FLUSH); }

  void finish() {
    compress({}, Z_FINISH);
    output_.flush();
  }

 private:
  void compress(std::string_view bytes, int mode) {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(room_.data());
      stream_.avail_out = static_cast<uInt>(room_.size());
      deflate(&stream_, mode);
      output_.append({room_.data(), room_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

  Output& output_;
  z_stream stream_{};
  std::array<char, 16384> room_{};
};

}  // namespace addrtop
