#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include <unordered_map>
#include <vector>

#include "capture/sideband/known_mappings.h"

namespace addrtop {

// Where BPF does not announce mremap() and munmap(), or records were lost, this finds their effects
// by comparing the maps of processes with what the events have told.
class RemapFinder {
 public:
  // Is called with a process before its maps are read, to bring `known` up to date.
  using Completer = std::function<void(u32 pid)>;

  explicit RemapFinder(KnownMappings& known) : known_(known) {}

  // Notes that the process has samples.
  void notice(u32 pid) { watched_.try_emplace(pid).first->second.has_samples = true; }
  // Notes that records from `since` on may be lost, so that each process is read anew with its next
  // samples. One loss may be noted twice.
  void note_loss(u64 since) {
    if (since == last_loss_) return;
    last_loss_ = std::max(last_loss_, since);
    ++losses_;
  }
  [[nodiscard]] bool needs_addresses() const { return confirms_views_; }
  // Notes the address of a sample.
  void notice(u32 pid, u64 address) {
    if (confirms_views_ &&
        (pid != last_sampled_.pid || address < last_sampled_.start || address >= last_sampled_.end))
      notice_mapping_at(pid, address);
  }
  // Takes in an event, after `known`. Call it for each that is passed on, except those of find().
  void follow(const ProcessEvent& event);

  // Adds events for what has changed unannounced, and tells `known` of them. It looks at processes
  // in which mappings have piled up, and if `misses_changes` or after a loss also at those with
  // samples. No event is older than the last call, apart from those that make up for a loss.
  void find(
      u64 time, bool misses_changes, std::vector<ProcessEvent>& events,
      const Completer& complete = [](u32) {});

 private:
  struct Watched {
    bool has_samples = false;
    u64 last_look = 0;
    u64 losses = 0;      // that came before the last look
    u64 last_start = 0;  // the time of its fork or exec
  };
  struct NewMapping {
    u32 pid;
    u64 start;
    u64 end;
    u64 time;
  };

  void notice_mapping_at(u32 pid, u64 address);
  std::vector<std::pair<u32, Mapping>> take_sampled_views();
  void withdraw_if_gone(u32 pid, const Mapping& view, u64 time, std::vector<ProcessEvent>& events);
  [[nodiscard]] ProcessEvent withdrawal(u32 pid, u64 start, u64 end, u64 time) const;
  void correct_heap(const ProcessEvent& present, std::vector<ProcessEvent>& events) const;
  void look_at_sampled(u64 time, const Completer& complete, std::vector<ProcessEvent>& events);
  void look_at(u32 pid, u64 time, bool is_after_loss, std::vector<ProcessEvent>& events);
  void correct(const ProcessEvent& present, std::vector<ProcessEvent>& events);
  void weigh_pile(const ProcessEvent& mapping);

  KnownMappings& known_;
  std::unordered_map<u32, Watched> watched_;
  u64 last_call_ = 0;
  u64 losses_ = 0;
  u64 last_loss_ = 0;   // the time at which it began
  u64 paid_until_ = 0;  // the time by which the looks so far are within their share
  std::vector<NewMapping> new_mappings_;  // since the last call, while changes are missed
  bool misses_changes_ = true;
  bool confirms_views_ = true;  // of files, since BPF does not tell of their ends
  NewMapping last_sampled_{};
  std::set<std::pair<u32, u64>> sampled_files_;  // since the last call, by pid and start
  std::set<u32> movers_;                         // the processes that were seen to move memory
  // How many mappings a process had when its maps were last read; only for those that had many.
  std::unordered_map<u32, std::size_t> true_sizes_;
  std::vector<u32> piled_up_;
};

}  // namespace addrtop
