#pragma once

#include "formats/zstd.h"

namespace addrtop::recording {

// Compresses byte planes. In a noisy one, zstd finds many short repeats that are only chance: they
// make the result larger, and both sides several times slower. So this class finds out which
// planes are noisy.
class PlaneCompressor {
 public:
  // What earlier chunks taught about one plane of one column.
  struct Habit {
    u8 chunks_without_search = 0;
  };

  // Compresses a plane into one zstd frame, valid until the next call.
  Bytes compress(Bytes plane, Habit& habit) {
    if (habit.chunks_without_search != 0) {
      --habit.chunks_without_search;
      return without_search_.compress(plane);
    }
    const Bytes searched = with_search_.compress(plane);
    // Without repeats, a byte takes at least a bit.
    if (plane.size() < least_telling_size || searched.size() < plane.size() / 8) return searched;
    const Bytes unsearched = without_search_.compress(plane);
    if (unsearched.size() > searched.size() + searched.size() / 32) return searched;
    habit.chunks_without_search = chunks_between_trials;
    return unsearched;
  }

 private:
  static constexpr u8 chunks_between_trials = 15;
  static constexpr std::size_t least_telling_size = 1024;

  Compressor with_search_;
  Compressor without_search_{Compressor::Repeats::ignored};
};

}  // namespace addrtop::recording
