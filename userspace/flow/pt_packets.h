#pragma once

#include "flow/trace_decoder.h"
#include "model/extra_state.h"

struct pt_query_decoder;

namespace addrtop::flow {

// Why Intel PT cannot be decoded here; nothing if it can.
std::optional<Error> obstacle_to_pt();

// The offset of the first place from `start` on at which decoding can begin; else the size.
std::size_t next_pt_start(Bytes trace, std::size_t start);

// What happens in an Intel PT apart from the program's own branches. An address of 0 is unknown.
struct PtEvent {
  enum class Kind {
    other,
    enabled,      // the trace begins at `to`
    disabled,     // it ends with the next branch that could lead to `to`
    interrupted,  // the instruction at `at` gives way to `to`, which may not be traced
    position,     // the instruction at `at` is next
    overflow,     // packets are missing, and the trace goes on at `to`
    word_size,    // from `to` on, the code has `is_32_bit`
    guest,        // from now on `is_in_guest`
  };

  Kind kind = Kind::other;
  u64 at = 0;
  u64 to = 0;
  bool is_32_bit = false;  // also for a position
  bool is_in_guest = false;
};

// Asks libipt what the packets say. Its own way through the code is not used, since that gives up
// until the next starting place, kilobytes on, whenever it meets the kernel or other missing code.
class PtPackets {
 public:
  enum class Answer { given, other_packet, end, damage };

  // Throws if there is an obstacle_to_pt().
  explicit PtPackets(PtSetup setup);

  // Goes to a result of next_pt_start(). It allocates only if `trace` is elsewhere than last time.
  Answer start(Bytes trace, std::size_t offset);

  [[nodiscard]] bool has_event() const { return has_event_; }
  [[nodiscard]] bool is_at_end() const { return is_at_end_; }
  [[nodiscard]] std::size_t offset() const;
  // The time of the last answer; 0 is unknown.
  [[nodiscard]] u64 ticks() const { return ticks_; }

  Answer take_event(PtEvent& event);
  Answer take_condition(bool& is_taken);
  Answer take_target(u64& target);

 private:
  Answer answer_of(int status);

  PtSetup setup_;
  Bytes trace_;
  std::unique_ptr<pt_query_decoder, void (*)(pt_query_decoder*)> decoder_{nullptr, nullptr};
  bool has_event_ = false;
  bool is_at_end_ = true;
  u64 ticks_ = 0;
};

}  // namespace addrtop::flow
