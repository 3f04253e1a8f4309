#pragma once

#include "model/process_table.h"

namespace addrtop::flow {

// The code that each process had mapped at any time of a run. The buffers of a trace are decoded
// side by side, so they are at different times.
class CodeHistory {
 public:
  struct Found {
    const Mapping* mapping;
    // The time in which the answer holds. It begins later than was asked if the mapping does.
    u64 since;
    u64 until;
  };

  // Takes events in any order. Throws PastLimit.
  void add(const ProcessEvent& event);
  // Lets find() know those that were added, and ends the life of its earlier results.
  void take_in();

  // A trace has a timestamp only now and then. So if nothing was mapped there at `time`, the trace
  // is past that time, and this is the first mapping that came later.
  [[nodiscard]] std::optional<Found> find(u32 pid, u64 address, u64 time) const;
  [[nodiscard]] const NamePool& names() const { return names_; }

 private:
  struct State {
    u64 since;
    AddressSpace space;
  };

  std::vector<ProcessEvent> waiting_;
  u64 count_ = 0;
  NamePool names_;
  ProcessTable present_{names_};
  std::unordered_map<u32, std::vector<State>> states_;
};

}  // namespace addrtop::flow
