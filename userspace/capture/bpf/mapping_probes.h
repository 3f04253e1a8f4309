#pragma once

#include <array>
#include <memory>

#include "bpf/mapping_probes.h"
#include "model/integers.h"

struct mapping_probes_bpf;

namespace addrtop {

// Has BPF announce the changes of address spaces that the kernel does not. Without the right to
// load it, this does nothing.
class MappingProbes {
 public:
  // These are not loaded.
  MappingProbes();
  // With `is_on_tasks`, it leaves out the tasks that have no perf event.
  explicit MappingProbes(bool is_on_tasks);

  [[nodiscard]] bool is_loaded() const { return skeleton_ != nullptr; }
  // Sends the changes made on `cpu` to `event`, a BPF output there. Returns whether that worked.
  bool set_output(u32 cpu, int event);
  // Leaves out the changes of a process, until it is unmuted or runs another program. One
  // that is older than the probes is muted from the start.
  void mute(u32 pid, u64 identity);
  void unmute(u32 pid);
  void unload() { skeleton_.reset(); }

 private:
  bool load(bool is_on_tasks);

  std::unique_ptr<mapping_probes_bpf, void (*)(mapping_probes_bpf*)> skeleton_;
  std::array<u32, AT_MUTED_SLOTS> muted_pids_{};
};

}  // namespace addrtop
