#pragma once

#include <map>
#include <memory>
#include <mutex>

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
  // Closes the DWARF that is idle, and all of it if the agent has outgrown the ceiling.
  void review();

 private:
  struct Analysis;

  Answer analyse(u32 pid, const Mapping& mapping, const NamePool& names, u64 ip, at_ip_role role);
  std::optional<u64> wait_to_open(Analysis& analysis, u32 pid, std::string_view path);
  [[nodiscard]] std::optional<u64> wait_to_afford(double cost) const;
  bool has_room_for(u64 bytes);
  void close_those_before(u64 Analysis::*when, u64 time);

  std::mutex mutex_;
  double budget_;
  Notify log_;
  double savings_;    // ns of CPU time
  u64 time_ = now();  // up to which the savings were earned
  u64 ceiling_ = 0;   // set on first use, when the rings are there
  Cadence refusals_{0};
  std::map<std::string, std::unique_ptr<Analysis>, std::less<>> analyses_;  // by build id
};

}  // namespace addrtop::agent
