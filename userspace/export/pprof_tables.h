#pragma once

#include <map>
#include <protozero/pbf_writer.hpp>

#include "export/gzip_output.h"
#include "model/process_table.h"

namespace addrtop {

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
