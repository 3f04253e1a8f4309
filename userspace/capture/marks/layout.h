#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <string_view>

#include "model/integers.h"

// The sealed memfd in which a program keeps its marks. The program never waits for a sampler, and
// any number of them may read. Programs and samplers of different releases meet here, so another
// layout needs another magic number.
namespace addrtop::marks {

constexpr const char* file_name = "addrtop-marks";
constexpr std::string_view mapping_name = "/memfd:addrtop-marks";
constexpr u64 magic = 0x31'73'6b'72'61'6d'74'61;

using Name = std::array<char, 64>;

enum class Kind : u32 { nothing, region, range, range_ended, thread_ended };

// What holds from `time` on, which is the program's CLOCK_MONOTONIC.
struct Mark {
  u64 time = 0;
  u64 start = 0;
  u64 length = 0;
  u32 tid = 0;  // as the program sees it; 0 for the whole process
  Kind kind = Kind::nothing;
  Name name{};  // empty for no region
};

// A mark that is read while it may be written.
struct Slot {
  std::atomic<u64> version;  // 0 during a change
  Mark mark;

  // The time comes apart, since a copy of what was just stored in pieces would stall.
  void write(const Mark& value, u64 time, u64 new_version) {
    version.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    mark = value;
    mark.time = time;
    version.store(new_version, std::memory_order_release);
  }

  // Nothing unless it has that version throughout.
  [[nodiscard]] std::optional<Mark> read(u64 wanted) const {
    if (wanted == 0 || version.load(std::memory_order_acquire) != wanted) return {};
    const Mark copy = mark;
    std::atomic_thread_fence(std::memory_order_acquire);
    if (version.load(std::memory_order_relaxed) != wanted) return {};
    return copy;
  }
};

// Written before the file is mapped or handed on.
struct Identity {
  u64 magic;
  u64 birth;
  u64 pid;  // as the program sees it
};

constexpr u64 history_size = 16384;
constexpr u32 state_size = 65536;

struct Log {
  Identity identity;
  // History is kept until then, and samplers keep putting it off. 0 once it has passed.
  std::atomic<u64> lease;
  std::atomic<u64> lapses;  // how often that happened
  std::atomic<u32> sampler_pid;
  std::atomic<u32> state_used;
  alignas(64) std::atomic<u64> head;
  // Mark number N is at N modulo the size, with the version N + 1.
  alignas(64) std::array<Slot, history_size> history;
  // What holds now, for a sampler that comes late or has fallen behind.
  struct alignas(64) StateSlot : Slot {};
  std::array<StateSlot, state_size> state;
};

}  // namespace addrtop::marks
