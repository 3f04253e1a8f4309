#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "binary/file_search.h"
#include "model/clock.h"
#include "model/message.h"
#include "model/process_table.h"

namespace addrtop::agent {

// Analyses code for all sources, within a part of the agent's budget and below a ceiling on its
// resident memory. A binary's DWARF is open only while new instructions of it come.
class MemberFinder {
 public:
  struct Answer {
    std::string member{};             // empty if the access has no type
    std::optional<u64> not_before{};  // set if there is no answer yet for this whole binary
  };

  // `budget` is the agent's, as a share of a CPU.
  MemberFinder(double budget, Notify log);
  ~MemberFinder();

  // `mapping` has a build id, and its names are in `names`. Its file is looked for through `pid`.
  Answer find(u32 pid, const Mapping& mapping, const NamePool& names, u64 ip, at_ip_role role);
  // Closes the DWARF that is idle, and spends the savings on searches that were paused.
  void review();
  // It changes when accesses that had no type may have one.
  [[nodiscard]] u64 revision() const { return revision_; }

 private:
  struct Analysis;
  class Spending;

  std::optional<u64> open(u32 pid, const Mapping& mapping, const NamePool& names);
  Answer analyse(Analysis& analysis, u64 file_offset, at_ip_role role);
  Answer refuse(Analysis& analysis, std::string_view reason);
  void warn(const Analysis& analysis, std::string_view reason);
  [[nodiscard]] u64 time_with_savings() const;
  [[nodiscard]] double spent() const;
  bool has_room_for(u64 bytes);
  void drop_tables(Analysis& analysis);
  bool drop_tables_before(u64 Analysis::*when, u64 time);

  std::mutex mutex_;
  double budget_;
  Notify log_;
  double savings_;          // ns of CPU time
  u64 time_ = now();        // up to which the savings were earned
  u64 spending_since_ = 0;  // on the clock of the thread that has the mutex
  u64 ceiling_ = 0;         // set on first use, when the rings are there
  std::atomic<u64> revision_ = 0;
  Cadence warnings_{0};
  Ration ration_;
  BinaryMap<std::unique_ptr<Analysis>> analyses_;
};

}  // namespace addrtop::agent
