#pragma once

#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <map>
#include <new>
#include <protozero/pbf_writer.hpp>

#include "model/process_table.h"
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

// The strings, mappings, functions and locations of a pprof profile. Protocol buffers may come in
// any order, so each is written when it is first used, and only its id is kept.
class PprofTables {
 public:
  PprofTables(const ProcessTable& processes, Output& output);

  u32 string_id(std::string_view text);
  // The location of the code at `address`, as the process table is now.
  u32 location_at(u32 pid, u64 address);
  // The location of code that has a name, but no address.
  u32 location_named(std::string_view function);

  // `fill` gets a writer for the profile's own fields, and must not call any of the above.
  template <typename Fill>
  void write(Fill fill) {
    scratch_.clear();
    protozero::pbf_writer profile(scratch_);
    fill(profile);
    gzip_.append(scratch_);
  }

  void finish();

 private:
  struct Line {
    u32 function;
    u32 number;
  };
  struct Recent {
    u64 address = 0;
    u64 generation = 0;
    u32 pid = 0;
    u32 location = 0;
  };

  u32 find_location(u32 pid, u64 address);
  u32 mapping_id(u32 pid, u64 address);
  u32 function_id(std::string_view name, std::string_view file);
  u32 location_id(u32 mapping, u64 address, std::span<const Line> lines);
  [[nodiscard]] std::string_view text(std::optional<u32> name) const;

  const ProcessTable& processes_;
  GzipOutput gzip_;
  std::string scratch_;
  NamePool strings_;
  u32 string_count_ = 0;
  std::map<std::tuple<u64, u64, u64, u32, u32>, u32> mappings_;
  std::map<std::pair<u32, u32>, u32> functions_;
  std::map<std::tuple<u32, u64, u32>, u32> locations_;
  std::vector<Recent> recent_;
  std::vector<Line> lines_;
};

}  // namespace addrtop
