#pragma once

#include <span>

#include "support/stepping.h"

// Writes the traces that CPUs would of user code, by their makers' manuals and with none of the
// product's code.
namespace test {

// From where to where. A trace lacks the end that is in the kernel, which is 0 here.
using Edge = std::pair<std::uint64_t, std::uint64_t>;

struct EncodedTrace {
  std::string bytes;
  std::vector<Edge> edges;
};

struct PtHabits {
  bool compresses_returns = true;
  bool defers_targets = false;      // until the packet of conditions before them is full
  std::size_t interrupt_every = 0;  // instructions
  std::size_t overflow_at = 0;      // the next 500 instructions are then missing
};

constexpr std::uint64_t first_trace_time = 1'000'000;

// A trace that does not end in a system call ends in an interrupt, as at a sample.
EncodedTrace encode_pt(std::span<const Executed> instructions, const PtHabits& habits = {});
EncodedTrace encode_bts(std::span<const Executed> instructions);
// For ETMv4 and for ETE.
EncodedTrace encode_etm(std::span<const Executed> instructions, std::uint32_t tid);
// Puts the bytes of one unit into CoreSight's frames.
std::string in_frames(const std::string& bytes, std::uint8_t id);

}  // namespace test
