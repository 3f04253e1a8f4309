#pragma once

#include <memory>
#include <vector>

#include "filter/filter.h"
#include "model/sink.h"

namespace addrtop {

class Handoff;
class InputFile;

// Where a pipeline's samples come from, and what their source has left undone.
struct Supply {
  const RunInfo& info;
  const Filter* filter = nullptr;   // null if nothing is left to filter
  bool is_live = false;             // the processes run on this host now
  const InputFile* file = nullptr;  // null for a capture
};

// What a front end asks of its pipeline.
struct Needs {
  // Samples come in time order, with the process table kept in step, as names require.
  bool order = false;
  // The sink runs on a thread of its own, since the first name from a large binary can take longer
  // than the rings hold samples. This implies `order`.
  bool own_thread = false;
  // At most this many bytes wait for that thread. Unless many do, it is woken only every `pause`
  // ns.
  std::size_t backlog = std::size_t{18} << 20;
  u64 pause = 0;
};

// The stages between a source and a front end's sink, each only where it is needed: unwinding, a
// file's names, a change of thread, time order, the filter and lead-ups. Every front end gets its
// own here.
class Pipeline final : private Stage {
 public:
  // The arguments must outlive the pipeline.
  Pipeline(const Supply& supply, const Needs& needs, ProcessTable& processes, Sink& sink);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() override;

  [[nodiscard]] Sink& entry() { return *entry_; }
  // Whether samples reach the sink as they enter.
  [[nodiscard]] bool is_empty() const { return stages_.empty(); }
  // Waits until the sink's own thread, if it has one, has worked off what was handed to it. That
  // thread then rests until the entry is used again.
  void catch_up();
  // The totals as the sink has them, after every filter.
  [[nodiscard]] const Outcome& outcome() const { return outcome_; }

 private:
  template <typename Kind, typename... Arguments>
  Kind& prepend(Arguments&&... arguments);

  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  Outcome outcome_;
  std::vector<std::unique_ptr<Sink>> stages_;  // from the sink backward
  Sink* entry_ = this;
  Handoff* handoff_ = nullptr;
};

}  // namespace addrtop
