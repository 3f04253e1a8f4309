#include "capture/sideband/live_names.h"

#include <sys/mman.h>

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "system/system_files.h"

namespace addrtop {

const LiveNames::Moment& LiveNames::present() {
  if (!present_) present_ = {clock_.now(), now(CLOCK_REALTIME)};
  return *present_;
}

void LiveNames::follow(ProcessEvent& event) {
  if (!are_wanted_) return;
  if ((event.protection & PROT_EXEC) != 0) identify(event);
  stacks_.follow(event);
  jits_.follow(event);
}

void LiveNames::take(std::vector<ProcessEvent>& events) {
  // Events of one time keep their order, so each of these follows the fork that it belongs to.
  stacks_.take(events);
  if (jits_.has_processes()) jits_.take(present().time, present().wall_time, events);
  present_.reset();
  identified_.clear();
}

void LiveNames::identify(ProcessEvent& mapping) {
  // A 32-bit process has another.
  if (mapping.name == "[vdso]" && mapping.start >> 32 != 0) {
    static const std::optional<ElfFile> vdso = ElfFile::own_vdso();
    if (vdso && !is_stamp(vdso->id())) mapping.build_id = vdso->id();
  }
  if (mapping.inode == 0) return;
  FileKey file{mapping.device, mapping.inode, mapping.name};
  if (const auto known = identified_.find(file);
      known != identified_.end() && known->second.time <= mapping.time) {
    mapping.build_id = known->second.build_id;
    mapping.parent_pid = known->second.parent_pid;
    mapping.parent_tid = known->second.parent_tid;
    return;
  }
  const auto [time, wall_time] = present();
  const u64 mapped_at =
      mapping.time == 0 ? end_of_time : wall_time - (time - std::min(time, mapping.time));
  std::optional<u32> through = mapping.pid;
  for (int generation = 0; through && generation < generations_to_ask; ++generation) {
    if (build_ids_.identify(mapping, *through, mapped_at)) break;
    through = followed_.parent_of(*through);
  }
  if (mapping.time != 0 && !mapping.build_id.empty()) identified_.emplace(std::move(file), mapping);
}

void LiveNames::announce_kernel_symbols(Sink& sink) {
  if (!are_wanted_) return kernel_addresses_.drop_new();
  if (probes_.is_loaded()) {
    kernel_addresses_.announce([this](u64 address) { return probes_.kernel_symbol(address); },
                               sink);
    if (kernel_addresses_.knows_unloadable() && kernel_refreshes_.is_due(now()))
      kernel_addresses_.forget_unloadable(clock_.now());
    return;
  }
  if (!kernel_addresses_.has_new()) return;
  if (!kallsyms_) kallsyms_.emplace(read_text_file("/proc/kallsyms").value_or(""));
  kernel_addresses_.announce([this](u64 address) { return kallsyms_->find(address); }, sink);
}

}  // namespace addrtop
