#pragma once

#include "capture/command.h"
#include "capture/kernel_pipeline.h"
#include "capture/sideband.h"
#include "capture/target.h"

namespace addrtop {

Program program_for(EventRole role);

// A run's events, opened on its target with their programs attached, so that every thread of the
// target is covered exactly once. The programs ignore them until they are armed.
class Attachment {
 public:
  // `command` is needed only if it is the target.
  Attachment(std::vector<EventSpec> events, const Target& target, const Command* command,
             KernelPipeline& pipeline, const Sideband& sideband);

  // Whether the events had to be opened for every task, with BPF picking out the target's.
  [[nodiscard]] bool fell_back_to_cpus() const { return fell_back_; }

  void disable();
  // After disable(), once no program runs. Only known where every occurrence is a sample.
  [[nodiscard]] std::optional<u64> skipped_samples() const;

 private:
  struct OpenEvent {
    rings::UniqueFd fd;
    const EventSpec* spec;
  };

  void open_at(EventSite site);
  [[nodiscard]] std::vector<int> cpus_for(const EventSpec& event, bool on_task) const;
  bool open_on_threads(const std::vector<u32>& tids);
  bool open_on_settled_processes();
  void open_on_cpus_for_members();

  std::vector<EventSpec> events_;
  const Target& target_;
  KernelPipeline& pipeline_;
  const Sideband& sideband_;
  std::vector<u32> online_cpus_;
  std::vector<OpenEvent> open_;
  u64 runs_before_ = 0;
  bool fell_back_ = false;
};

}  // namespace addrtop
