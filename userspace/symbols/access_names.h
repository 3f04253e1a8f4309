#pragma once

#include "symbols/kernel_names.h"
#include "symbols/process_layouts.h"

namespace addrtop {

// Names the types and members that samples access. It reads no symbols and no source lines.
class AccessNames {
 public:
  AccessNames(const ProcessTable& table, ProcessLayouts& layouts, const KernelNames& kernel,
              NameWarnings& warnings)
      : table_(table), layouts_(layouts), kernel_(kernel), warnings_(warnings) {}

  AccessName of(const Sample& sample);
  // The binary that has the code at an ip, opened if it can be, and the offset in its file. Null
  // for generated code.
  std::pair<BinaryNames*, u64> binary_at(u32 pid, u64 ip);

 private:
  // What one ip in one process accesses, which holds until the table's next generation.
  struct Place {
    u64 ip = 0;
    u64 generation = 0;
    u32 pid = 0;
    at_ip_role role = AT_IP_IS_INEXACT;
    BinaryNames::Access access{};
    NameWarnings::Account* account = nullptr;
  };

  void find(Place& place);

  const ProcessTable& table_;
  ProcessLayouts& layouts_;
  const KernelNames& kernel_;
  NameWarnings& warnings_;
  std::vector<Place> places_;  // by a hash; empty until the first name is asked for
};

}  // namespace addrtop
