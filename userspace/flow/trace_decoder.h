#pragma once

#include <memory>
#include <optional>

#include "formats/bytes.h"
#include "model/error.h"

// A processor trace tells only what the code cannot: which way each condition went, and where each
// indirect branch led. A decoder follows the code with those answers.
namespace addrtop::flow {

// A stretch of instructions as they lay in memory.
struct Code {
  u64 start = 0;
  std::span<const u8> bytes{};

  [[nodiscard]] bool covers(u64 address) const { return address - start < bytes.size(); }
  // Whether the longest instruction would fit at `address`.
  [[nodiscard]] bool has_room_at(u64 address) const {
    return covers(address) && covers(address + 15);
  }
  [[nodiscard]] std::span<const u8> from(u64 address) const {
    return bytes.subspan(address - start);
  }
};

// What the trace itself tells of where and when it is.
struct Moment {
  u64 ticks = 0;  // of the hardware's clock; 0 is unknown
  std::optional<u32> cpu{};
  std::optional<u32> tid{};
};

// A break in the straight run of instructions. Between one step's `to` and the next one's `from`,
// each instruction ran. An end that the trace does not tell is 0.
struct Step {
  u64 from = 0;
  u64 to = 0;
  bool is_branch = true;  // else the decoder has lost the flow at `from`, or found it at `to`

  [[nodiscard]] bool is_whole() const { return from != 0 && to != 0; }
};

// What a decoder asks and tells. Neither call may throw, since a library may be on the stack.
class Follower {
 public:
  virtual ~Follower() = default;
  // Code that has the whole instruction at `address`, or none if it is missing.
  virtual Code code_at(const Moment& moment, u64 address) = 0;
  virtual void on_step(const Moment& moment, const Step& step) = 0;
};

struct TraceLosses {
  u64 unplaced_branches = 0;  // known to be taken, but not where
  u64 overflows = 0;          // the CPU made packets faster than it could write them
  u64 damaged_places = 0;
  u64 skipped_bytes = 0;  // from which no decoder can start
};

class TraceDecoder {
 public:
  virtual ~TraceDecoder() = default;
  // Begins a piece that does not go on from the last. Its bytes must outlive its decoding.
  virtual void start(Bytes piece) = 0;
  // Decodes some thousand branches at most. Returns false once the piece is done.
  virtual bool advance(Follower& follower) = 0;
};

// Why a trace cannot be decoded, if its library was absent from the build or is absent now.
inline Error missing_decoder(const std::string& trace, const std::string& library, bool is_built_in,
                             const std::string& package) {
  if (is_built_in) {
    return failure(
        Reason::unavailable, "decoding " + trace + " needs " + library + ", which cannot be loaded",
        "install it, as with Debian's " + package + "; the static program loads no libraries");
  }
  return failure(Reason::unavailable,
                 "this addrtop was built without " + library + ", and cannot decode " + trace,
                 "build it again with Debian's " + package + ", or its like");
}

}  // namespace addrtop::flow
