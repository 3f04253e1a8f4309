#pragma once

#include <unordered_map>
#include <unordered_set>

#include "agent/roster.h"
#include "model/sink.h"

namespace addrtop::agent {

// Makes a piece of a run stand alone. Before a process's first sample it tells the process as it is
// then, and from there on its events; of the many that have no sample it tells nothing.
// A process that is much like one already told is told as a fork of that.
// Samples and events come in time order, with the roster kept in step.
class Introducer {
 public:
  explicit Introducer(Roster& roster) : roster_(roster) {}

  void pass(SampleBatch batch, Sink& sink);
  void pass(const ProcessEvent& event, Sink& sink);

  // What follows can be read alone, or after the piece that ends here.
  void begin_next_piece();
  // What follows can be read only alone.
  void forget();

 private:
  struct Known {
    u64 life = 0;
    bool is_in_piece = false;
  };

  void introduce(u32 pid, const Sample& sample, Sink& sink);
  [[nodiscard]] bool is_told(u32 pid) const;
  void tell_in_full(u32 pid, u64 time, const Roster::Listener& tell);
  [[nodiscard]] std::optional<u32> model_for(u32 pid) const;

  Roster& roster_;
  std::unordered_map<u32, Known> processes_;
  std::unordered_map<u64, u32> models_;  // the process last told in full, by family_of()
  std::unordered_set<u32> cgroups_;
};

}  // namespace addrtop::agent
