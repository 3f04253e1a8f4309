#pragma once

#include "formats/spe/tasks.h"

namespace addrtop::spe {

// Completes the thread and the process of samples, as far as their records left those open. It
// keeps the last answers of `tasks`, which must not change while it lives.
class TaskFinder {
 public:
  explicit TaskFinder(Tasks& tasks) : tasks_(tasks) {}

  void complete(Sample& sample) {
    const u64 time = at_spe_lookup_time(&sample);
    at_spe_task task{has(sample, AT_HAS_PID) ? sample.pid : AT_SPE_NOBODY,
                     has(sample, AT_HAS_TID) ? sample.tid : AT_SPE_NOBODY};
    if (at_spe_needs_turn(task, &sample)) {
      if (turns_.empty() || time < turns_[0].time || (turns_.size() > 1 && time >= turns_[1].time))
        turns_ = tasks_.turns_from(sample.cpu, time);
      task = turns_[0].task;
      sample.flags &= static_cast<u16>(~AT_HAS_PID);
      sample.pid = 0;
    }
    if (task.pid == AT_SPE_NOBODY) {
      if (thread_.task.tid != task.tid || time < thread_.first_time || time > thread_.last_time)
        thread_ = tasks_.thread_at(task.tid, time);
      task = thread_.task;
    }
    at_spe_set_task(&sample, task);
  }

 private:
  Tasks& tasks_;
  std::span<const at_spe_turn> turns_;
  at_spe_thread thread_{
      .first_time = end_of_time, .last_time = 0, .comm = {}, .exec_count = 0, .task = {}};
};

}  // namespace addrtop::spe
