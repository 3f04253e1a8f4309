#pragma once

#include "analysis/sharing.h"

namespace addrtop::agent {

// The cache lines that threads have lately fought over. Sharing names the code and the field of
// every access, which would load each binary's debug information; so it gets a table of its own,
// which knows only what memory is shared between processes.
class Contention {
 public:
  struct Line {
    Sample access;  // the hottest: its process and address
    Verdict verdict;
  };

  Contention(const ProcessTable& processes, u64 line_size);

  // Takes samples in time order, with `processes` in step.
  void add(SampleBatch batch);
  // The hottest first.
  std::vector<Line> lines(u64 time);

 private:
  const ProcessTable& processes_;
  NamePool names_;
  ProcessTable shared_memory_{names_};
  Sharing sharing_;
  std::vector<const Sample*> of_users_;  // the kernel's own lines belong to no process
};

}  // namespace addrtop::agent
