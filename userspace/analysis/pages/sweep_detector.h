#pragma once

#include <vector>

#include "model/sample.h"

namespace addrtop {

// Tells the instructions that go through memory in order from those that jump about. The address of
// a sweep advances at a steady pace from one of its thread's samples to the next.
class SweepDetector {
 public:
  // Takes every sample, in time order. An instruction counts as a sweep until it has shown
  // otherwise.
  bool is_scattered(const Sample& sample);

 private:
  struct Instruction {
    u64 key = 0;
    u64 address = 0;
    u64 clock = 0;
    std::array<float, 2> paces{};  // the latest first; two, since a sweep starts over now and then
    u16 steps = 0;
    u16 steady_steps = 0;
  };

  // A thread's clock is the sum of its periods, and so stands still while the thread does.
  std::vector<u64> clocks_ = std::vector<u64>(4096);
  std::vector<Instruction> instructions_ = std::vector<Instruction>(16384);
};

}  // namespace addrtop
