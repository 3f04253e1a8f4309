#pragma once

#include "btf/kernel_access_types.h"
#include "model/process_event.h"

namespace addrtop {

class NameProbes;

// Puts what the running kernel's BTF and code tell into events, so that no reader of the samples
// needs that kernel.
class KernelDescriber {
 public:
  // Null without BTF, and for a user who may not see the kernel's addresses. `goes_on` is asked now
  // and then, since an old kernel's symbols take long to read.
  static std::unique_ptr<KernelDescriber> open(NameProbes& probes,
                                               const std::function<bool()>& goes_on);

  KernelDescriber(NameProbes& probes, types::BtfFile btf);

  // For the instruction that starts at `ip`, or else that ends there.
  void describe_access(u64 ip, bool is_end, std::vector<ProcessEvent>& events);
  void describe_per_cpu_data(std::vector<ProcessEvent>& events) const;

 private:
  bool read_symbols(const std::function<bool()>& goes_on);

  types::BtfTypes types_;
  types::RunningKernel kernel_;
  std::vector<std::size_t>
      hashes_of_names_;  // of all functions, sorted, where BTF needs that check
  std::optional<types::PerCpuLayout> per_cpu_;
  std::optional<types::KernelAccessTypes> accesses_;
};

}  // namespace addrtop
