#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "binary/file_search.h"
#include "model/clock.h"
#include "model/message.h"
#include "model/process_table.h"

namespace addrtop::agent {

// Analyses code for all sources, within a part of the agent's budget and below a ceiling on its
// resident memory. A binary's DWARF is open only while new instructions of it come.
class MemberFinder {
 public:
  // These stand for a member that is not known yet, and for one that cannot be afforded at all.
  static constexpr const char* pending = "[pending]";
  static constexpr const char* skipped = "[skipped]";

  struct Question {
    u64 file_offset;
    at_ip_role role;
    std::optional<std::string> member{};  // the answer; empty if the access has no type
  };
  // Why questions about a binary are left without an answer.
  struct Delay {
    u64 not_before = 0;            // when to ask again
    const char* member = pending;  // for its samples until then
  };

  // `budget` is the agent's, as a share of a CPU.
  MemberFinder(double budget, Notify log);
  ~MemberFinder();

  // Answers as many questions about a binary as can be afforded, from the first on. `mapping` has a
  // build id, and its names are in `names`. Its file is looked for through `pid`. `samples` is how
  // many have lacked an answer so far.
  Delay find(u32 pid, const Mapping& mapping, const NamePool& names, std::span<Question> questions,
             u64 samples);
  // Closes the DWARF that is idle, and spends the savings on searches that were paused.
  void review();
  // While other work fills the agent's budget, the analysis gets a quarter of its usual time.
  void give_way(bool gives_way) { gives_way_ = gives_way; }
  // It changes when accesses whose answer was `pending` may have another.
  [[nodiscard]] u64 revision() const { return revision_; }

 private:
  struct Analysis;
  class Spending;

  std::optional<Delay> open(u32 pid, const Mapping& mapping, const NamePool& names);
  Delay answer(Analysis& analysis, std::span<Question> questions, u64 samples);
  bool unpack_for(u64 samples, Analysis& analysis);
  std::optional<Delay> analyse(Analysis& analysis, Question& question);
  Delay refuse(Analysis& analysis, std::string_view reason);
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
  std::atomic<bool> gives_way_ = false;
  double price_ = 1;  // what the present spending takes from the savings, for each ns
  double step_ = 0;   // how much the present spending may come to, if the savings suffice
  bool has_provisional_answers_ = false;
  Cadence warnings_{0};
  Ration ration_;
  BinaryMap<std::unique_ptr<Analysis>> analyses_;
};

}  // namespace addrtop::agent
