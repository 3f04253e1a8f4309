#pragma once

#include <algorithm>
#include <string>

#include "model/integers.h"

namespace addrtop {

// A change in what the numbers in samples mean. Each kind uses only some of the members.
struct ProcessEvent {
  // Recordings store these numbers, up to `last`.
  enum class Kind : u8 {
    mapping = 1,
    rename,
    exec,
    fork,
    exit,
    cgroup,
    named_range,  // `name` is the object at `start`, such as an allocation's site
    range_ended,  // the range at `start`; with a `length`, all that begin within it
    symbol,       // of code or data that no file will tell later: the kernel's, or a JIT's
    stack,        // `start` is an address in the stack of thread `tid`
    region,    // thread `tid` is now in the region `name`, or in none; a `tid` of 0 is all others
    unmapped,  // the process has no mapping within `length` of `start` any more
    // The instruction at `start` accesses the member `name` of the type `build_id`. If it has no
    // type, `protection` is the reason, an Untyped.
    kernel_access,
    per_cpu_area,      // one CPU's copies of the kernel's per-CPU variables begin at `start`
    per_cpu_variable,  // `start` is its offset in each of those areas
    usage,             // see ProcessUsage
    last = usage,
  };

  Kind kind = Kind::mapping;
  u64 time = 0;  // 0 for what was already so when the run began
  u32 pid = 0;
  u32 tid = 0;
  u32 parent_pid = 0;
  u32 parent_tid = 0;
  u64 start = 0;
  u64 length = 0;
  u64 file_offset = 0;
  u64 device = 0;  // major << 32 | minor
  u64 inode = 0;   // also a cgroup's id
  u32 protection = 0;
  u32 map_flags = 0;
  std::string name{};      // a mapping's path, a thread's name or a cgroup's path
  std::string build_id{};  // raw bytes

  bool operator==(const ProcessEvent&) const = default;
};

// A file may give a range a length that reaches past the last address.
inline u64 end_of_range(u64 start, u64 length) { return start + std::min(length, ~start); }
inline u64 end_of_range(const ProcessEvent& event) {
  return end_of_range(event.start, event.length);
}

// A mapping has no parent, so those two numbers hold a stamp of its file. With this part of it,
// files differ that have one build id and one path. It is 0 if it is unknown, or if the file has no
// build id, since the whole stamp is then its id.
inline u32 stamp_in(const ProcessEvent& mapping) {
  return mapping.build_id.empty() ? 0 : mapping.parent_tid;
}

// What a process uses at one moment, and has used since it began.
struct ProcessUsage {
  u64 resident = 0;  // bytes
  u64 cpu_ns = 0;
  u64 minor_faults = 0;
  bool refuses_huge_pages = false;

  static ProcessUsage of(const ProcessEvent& event) {
    return {event.length, event.start, event.file_offset, (event.map_flags & 1) != 0};
  }
  [[nodiscard]] ProcessEvent as_event(u32 pid, u64 time) const {
    return {.kind = ProcessEvent::Kind::usage,
            .time = time,
            .pid = pid,
            .tid = pid,
            .start = cpu_ns,
            .length = resident,
            .file_offset = minor_faults,
            .map_flags = refuses_huge_pages ? 1U : 0U};
  }
};

// The pid under which perf lists the kernel's own mappings.
constexpr u32 kernel_pid = ~u32{0};

}  // namespace addrtop
