#pragma once

#include "analysis/report.h"

namespace addrtop {

enum class Verdict { false_sharing, true_sharing };

struct SharingThread {
  u32 pid = 0;
  u32 tid = 0;
  std::string_view name;
  u64 line = 0;  // the line's address in its process
};

struct SharingCode {
  CodePlace place;
  u64 samples = 0;
  u64 writes = 0;
};

// An atomic counts as a read and as a write.
struct SharedOffset {
  u32 offset = 0;
  u32 width = 0;  // 0 is unknown
  std::string_view object;
  std::string_view field;
  bool has_named_object = false;
  Accessed accessed{};               // by the most contended instruction that has a type
  std::optional<Verdict> verdict{};  // none if it never met another thread's access
  std::vector<u32> tids{};
  u64 samples = 0;
  u64 reads = 0;
  u64 writes = 0;
  std::optional<u64> hitm{};
  u64 meetings = 0;
  std::vector<SharingCode> code{};  // the hottest first
};

struct SharingRow {
  u64 line = 0;  // in the process of the hottest access
  std::string_view object;
  std::string_view input;  // where there are several files
  Verdict verdict = Verdict::false_sharing;
  u64 meetings = 0;
  Tally tally;
  double share = 0;
  std::vector<u32> pids;
  std::vector<SharingThread> threads;
  std::vector<SharedOffset> offsets;
};

struct SharingReport {
  std::vector<SharingRow> lines;  // the costliest first
};

}  // namespace addrtop
