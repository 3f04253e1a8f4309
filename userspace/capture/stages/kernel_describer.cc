#include "capture/stages/kernel_describer.h"

#include <cstring>
#include <system_error>

#include "capture/bpf/name_probes.h"
#include "symbols/kernel_addresses.h"
#include "system/system_files.h"

namespace addrtop {

std::unique_ptr<KernelDescriber> KernelDescriber::open(NameProbes& probes,
                                                       const std::function<bool()>& goes_on) {
  if (!may_see_kernel_addresses()) return nullptr;
  try {
    auto describer = std::make_unique<KernelDescriber>(probes, types::BtfFile());
    return describer->read_symbols(goes_on) ? std::move(describer) : nullptr;
  } catch (const std::system_error&) {
    return nullptr;
  }
}

KernelDescriber::KernelDescriber(NameProbes& probes, types::BtfFile btf) : types_(std::move(btf)) {
  kernel_.function_at = [&probes](u64 address) -> std::optional<types::RunningKernel::Function> {
    auto symbol = probes.kernel_symbol(address);
    if (!symbol || symbol->can_be_unloaded) return {};
    return {{symbol->start, symbol->end - symbol->start, std::move(symbol->name)}};
  };
  kernel_.read = [&probes](u64 address, u64 size) { return probes.kernel_code(address, size); };
  // Unlike gcc, clang drops a function's parameters without changing its name.
  const bool is_by_gcc = read_setting("/proc/version").find("clang") == std::string::npos;
  kernel_.has_true_prototype = [this, is_by_gcc](std::string_view name) {
    if (types_.has_checked_functions()) return true;
    const auto [first, last] = std::equal_range(hashes_of_names_.begin(), hashes_of_names_.end(),
                                                std::hash<std::string_view>()(name));
    return is_by_gcc && last - first == 1;
  };
}

// The witnesses come early in the list, of which the whole takes a tenth of a second.
bool KernelDescriber::read_symbols(const std::function<bool()>& goes_on) {
  const bool needs_all = !types_.has_checked_functions();
  std::map<std::string_view, u64> witnesses;
  const bool is_whole = scan_kallsyms([&](u64 address, std::string_view name) {
    if (needs_all) hashes_of_names_.push_back(std::hash<std::string_view>()(name));
    const auto* witness = std::ranges::find(types::per_cpu_witnesses, name);
    if (witness != types::per_cpu_witnesses.end()) witnesses.emplace(*witness, address);
    return goes_on() && (needs_all || !witnesses.contains(types::per_cpu_witnesses.back()));
  });
  if (needs_all && !is_whole) return false;
  std::ranges::sort(hashes_of_names_);
  per_cpu_ = types::find_per_cpu_layout(kernel_, types_, witnesses);
  accesses_.emplace(kernel_, types_, per_cpu_);
  return true;
}

void KernelDescriber::describe_access(u64 ip, bool is_end, std::vector<ProcessEvent>& events) {
  const auto found = accesses_.value().find(is_end ? ip - 1 : ip, is_end);
  if (!found || found->access->why_not == Untyped::kernel) return;
  const auto& [type, member, why_not, place] = *found->access;
  events.push_back({.kind = ProcessEvent::Kind::kernel_access,
                    .pid = kernel_pid,
                    .start = found->instruction.start,
                    .length = found->instruction.size,
                    .protection = why_not ? static_cast<u32>(*why_not) : 0,
                    .name = member,
                    .build_id = type});
}

void KernelDescriber::describe_per_cpu_data(std::vector<ProcessEvent>& events) const {
  if (!per_cpu_ || !per_cpu_->bases) return;
  for (const u32 cpu : online_cpus()) {
    u64 base = 0;
    const std::vector<u8> bytes = kernel_.read(*per_cpu_->bases + cpu * sizeof base, sizeof base);
    if (bytes.size() != sizeof base) continue;
    std::memcpy(&base, bytes.data(), sizeof base);
    events.push_back({.kind = ProcessEvent::Kind::per_cpu_area,
                      .pid = kernel_pid,
                      .start = base + per_cpu_->section});
  }
  for (const types::BtfTypes::Variable& variable : types_.per_cpu_variables()) {
    events.push_back({.kind = ProcessEvent::Kind::per_cpu_variable,
                      .pid = kernel_pid,
                      .start = variable.offset,
                      .length = variable.size,
                      .name = std::string(variable.name)});
  }
}

}  // namespace addrtop
