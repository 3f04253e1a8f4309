#include "capture/bpf/mapping_probes.h"

#include <bpf/bpf.h>
#include <fmt/format.h>
#include <mapping_probes_bpf.skel.h>
#include <sys/mman.h>

#include <atomic>

#include "capture/bpf/kernel_support.h"
#include "capture/bpf/kernel_types.h"
#include "capture/bpf/optional_probes.h"
#include "model/clock.h"
#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop {

MappingProbes::MappingProbes() : skeleton_(nullptr, mapping_probes_bpf__destroy) {}

MappingProbes::MappingProbes(bool is_on_tasks) : MappingProbes() {
  if (obstacle_to_bpf_path()) return;
  const QuietLibbpf quiet;
  try {
    if (!load(is_on_tasks)) unload();
  } catch (const std::runtime_error&) {
    unload();
  }
}

bool MappingProbes::load(bool is_on_tasks) {
  const auto types_file =
      rings::checked_fd(::memfd_create("addrtop-types", MFD_CLOEXEC), "memfd_create");
  const std::string types_path = fmt::format("/proc/thread-self/fd/{}", types_file.get());
  bpf_object_open_opts options{};
  options.sz = sizeof options;
  options.btf_custom_path = types_path.c_str();
  skeleton_.reset(mapping_probes_bpf__open_opts(&options));
  if (!skeleton_) return false;
  const KernelTypes& types = own_kernel_types();
  store_kernel_types(types, types_file.get());

  const bool hooks_lock = types.btf.find("vm_lock_seq") != std::string::npos;
  skeleton_->rodata->hooks_lock = hooks_lock;
  skeleton_->rodata->is_on_tasks = is_on_tasks;
  skeleton_->rodata->load_time = now();
  set_own_namespace(*skeleton_->rodata);
  bpf_program__set_autoload(skeleton_->progs.on_lock, hooks_lock);
  bpf_map__set_max_entries(skeleton_->maps.outputs, cpu_number_limit());
  return mapping_probes_bpf__load(skeleton_.get()) == 0 && skeleton_->bss != nullptr &&
         mapping_probes_bpf__attach(skeleton_.get()) == 0;
}

void MappingProbes::mute(u32 pid, u64 identity) {
  if (!skeleton_) return;
  muted_pids_[identity % AT_MUTED_SLOTS] = pid;
  std::atomic_ref(skeleton_->bss->muted[identity % AT_MUTED_SLOTS]).store(identity);
}

void MappingProbes::unmute(u32 pid) {
  if (!skeleton_) return;
  std::atomic_ref(skeleton_->bss->adopted[pid % AT_ADOPTED_SLOTS]).store(1);
  for (std::size_t slot = 0; slot < muted_pids_.size(); ++slot) {
    if (muted_pids_[slot] == pid) std::atomic_ref(skeleton_->bss->muted[slot]).store(0);
  }
}

bool MappingProbes::set_output(u32 cpu, int event) {
  return bpf_map_update_elem(bpf_map__fd(skeleton_->maps.outputs), &cpu, &event, BPF_ANY) == 0;
}

}  // namespace addrtop
