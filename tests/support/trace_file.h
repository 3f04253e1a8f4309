#pragma once

#include "support/trace_encoders.h"

namespace test {

// A perf.data file with the processor trace of one process on CPU 0, written with none of the
// product's code.
class TraceFile {
 public:
  enum class Kind { pt, bts, etm, ete };
  struct Setup {
    Kind kind = Kind::pt;
    bool compresses_returns = true;
    bool is_of_snapshots = false;
    bool has_samples = false;  // which carry the trace
  };

  static constexpr std::uint32_t pid = 4242;
  static constexpr std::uint8_t etm_id = 0x10;

  TraceFile(const Setup& setup, std::span<const MappedCode> code);

  // The kernel's notice of these bytes, and then perf's copy of them, in chunks of at most so many.
  TraceFile& trace(const std::string& bytes, std::uint64_t flags = 0,
                   std::size_t chunk_size = 1 << 20);
  // The process leaves its CPU, or gets it.
  TraceFile& switch_at(std::uint64_t time, bool leaves);
  TraceFile& sample(std::uint64_t ip, const std::string& trace);

  [[nodiscard]] std::string file() const;

 private:
  void add_side(std::uint32_t type, std::uint16_t misc, const std::string& body,
                std::uint64_t time);
  [[nodiscard]] std::string description() const;
  [[nodiscard]] std::uint64_t config() const;

  Setup setup_;
  std::string records_;
  std::uint64_t position_ = 0;
  std::uint64_t time_ = 1000 * first_trace_time;
};

}  // namespace test
