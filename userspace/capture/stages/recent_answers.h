#pragma once

#include <optional>
#include <vector>

#include "bpf/table.h"
#include "model/clock.h"

namespace addrtop {

// The latest answers about aligned pieces of memory. A newer one may take any one's place.
class RecentAnswers {
 public:
  explicit RecentAnswers(u32 piece_shift) : piece_shift_(piece_shift) {}

  [[nodiscard]] u32 piece_shift() const { return piece_shift_; }
  [[nodiscard]] u64 piece_of(u64 address) const { return address >> piece_shift_; }

  [[nodiscard]] std::optional<u32> find(u32 pid, u64 address, u64 time) const {
    if (answers_.empty()) return {};
    const Answer& answer = answers_[place_of(pid, piece_of(address))];
    if (answer.pid != pid || answer.piece != piece_of(address) || answer.expiry <= time) return {};
    return answer.value;
  }

  void put(u32 pid, u64 address, u32 value, u64 time) {
    answers_.resize(places);
    answers_[place_of(pid, piece_of(address))] = {piece_of(address), time + answer_lifetime, pid,
                                                  value};
  }

  void forget(u32 pid, u64 start, u64 length) {
    if (answers_.empty()) return;
    const u64 first = piece_of(start);
    const u64 last = piece_of(start + std::min(length - 1, ~start));
    for (u64 piece = first; piece <= last && piece - first < places; ++piece) {
      Answer& answer = answers_[place_of(pid, piece)];
      if (answer.pid == pid && answer.piece >= first && answer.piece <= last) answer.expiry = 0;
    }
  }

 private:
  static constexpr std::size_t places = 4096;
  // An answer is taken to hold for this long, unless a mapping takes the place.
  static constexpr u64 answer_lifetime = ns_per_second;

  struct Answer {
    u64 piece = 0;
    u64 expiry = 0;
    u32 pid = 0;
    u32 value = 0;
  };

  // Neighbours never take each other's places.
  static std::size_t place_of(u32 pid, u64 piece) { return (at_mix(0, pid) + piece) % places; }

  u32 piece_shift_;
  std::vector<Answer> answers_;
};

}  // namespace addrtop
