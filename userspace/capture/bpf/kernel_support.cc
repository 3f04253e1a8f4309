#include "capture/bpf/kernel_support.h"

// The skeleton names the types of the programs' variables, and does not define them.
#include "bpf/control.h"
#include "bpf/ledger.h"
#include "bpf/mapping_probes.h"

#include <fmt/format.h>
#include <mapping_probes_bpf.skel.h>
#include <sampler_bpf.skel.h>
#include <unistd.h>

#include "btf/btf_file.h"
#include "rings/unique_fd.h"
#include "system/privileges.h"

namespace addrtop {

const KernelTypes& own_kernel_types() {
  static const KernelTypes types = [] {
    const std::unique_ptr<sampler_bpf, void (*)(sampler_bpf*)> sampler(sampler_bpf__open(),
                                                                       sampler_bpf__destroy);
    const std::unique_ptr<mapping_probes_bpf, void (*)(mapping_probes_bpf*)> probes(
        mapping_probes_bpf__open(), mapping_probes_bpf__destroy);
    if (!sampler || !probes) rings::throw_system_error(errno, "BPF object");
    return kernel_types_for({bpf_object__btf(sampler->obj), bpf_object__btf(probes->obj)});
  }();
  return types;
}

std::optional<Error> kernel_obstacle_to_bpf() {
  const std::string fix = "use --path mmap, or a kernel like Debian 12's";
  if (::access(types::BtfFile::kernel_path, R_OK) != 0) {
    return failure(Reason::unavailable,
                   fmt::format("this kernel has no BTF ({}), which the bpf path needs",
                               types::BtfFile::kernel_path),
                   fix);
  }
  try {
    const std::vector<std::string_view>& missing = own_kernel_types().missing;
    if (missing.empty()) return {};
    return failure(
        Reason::unavailable,
        fmt::format("this kernel lacks {}, which the bpf path needs", fmt::join(missing, ", ")),
        fix);
  } catch (const std::system_error&) {
    return {};  // a lack of descriptors or memory, which loading the programs will explain
  }
}

std::optional<Error> obstacle_to_bpf_path() {
  if (auto obstacle = obstacle_to_bpf(current_privileges())) return obstacle;
  return kernel_obstacle_to_bpf();
}

Error cannot_load_bpf(int error) {
  if (error == ENOMEM) {
    return failure("not enough memory for the BPF maps",
                   "lower --table-slots, or raise the memory limit");
  }
  if (error == EMFILE) return failure("too many open files", "raise the limit with ulimit -n");
  return failure(Reason::permission, "the kernel refuses the BPF programs: " + errno_text(error),
                 "use --path mmap. Lockdown is one cause; ADDRTOP_DEBUG=1 shows the reason");
}

bool programs_see_physical_addresses() { return own_kernel_types().prepares_samples; }

}  // namespace addrtop
