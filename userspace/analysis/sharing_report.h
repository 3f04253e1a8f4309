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

// Whether the line passes to other threads between two offsets, or from readers to writers.
inline bool changes_hands(const SharedOffset& one, const SharedOffset& next) {
  return one.tids != next.tids || (one.writes == 0) != (next.writes == 0);
}

// A shared cache line, or a pair of lines that the CPU fetches together.
struct SharingRow {
  u64 line = 0;   // in the process of the hottest access
  u64 bytes = 0;  // twice a line's for a pair
  bool is_pair = false;
  u64 padding = 0;  // the alignment that keeps data out of each other's way on this host
  std::string_view object;
  std::string_view input;  // where there are several files
  Verdict verdict = Verdict::false_sharing;
  u64 meetings = 0;
  u64 clashes = 0;  // samples at the very time of another thread's on the line, or with HITM
  Tally tally;
  double share = 0;
  std::vector<u32> pids;
  std::vector<SharingThread> threads;
  std::vector<SharedOffset> offsets;
};

// Whether there are shared lines, or else why not.
enum class SharingStatus { found, none, one_cpu, too_few_samples, unknown_cpus };

// The lines that look shared, on too little evidence for a verdict.
struct UndecidedLines {
  std::size_t count = 0;
  double largest_share = 0;
};

struct SharingReport {
  std::vector<SharingRow> lines;  // all of them, the costliest first
  std::size_t most_listed = 0;    // 0 is all
  SharingStatus status = SharingStatus::found;
  UndecidedLines undecided{};

  [[nodiscard]] std::span<const SharingRow> listed() const {
    return {lines.data(), most_listed == 0 ? lines.size() : std::min(most_listed, lines.size())};
  }
};

}  // namespace addrtop
