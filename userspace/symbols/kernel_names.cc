#include "symbols/kernel_names.h"

namespace addrtop {

void KernelNames::clear() {
  by_start_.clear();
  by_end_.clear();
  per_cpu_areas_.clear();
  per_cpu_variables_ = {};
}

void KernelNames::apply(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::kernel_access) add_access(event);
  if (event.kind == Kind::per_cpu_area) per_cpu_areas_.insert(event.start);
  if (event.kind == Kind::per_cpu_variable)
    per_cpu_variables_.add(event.start, event.length, event.name);
}

void KernelNames::add_access(const ProcessEvent& event) {
  AccessName access;
  if (event.protection == 0 && !event.build_id.empty() && !event.name.empty()) {
    access = {names_.intern(event.build_id), names_.intern(event.name)};
  } else {
    const bool is_known =
        event.protection != 0 && event.protection < static_cast<u32>(Untyped::kernel);
    access.untyped = is_known ? static_cast<Untyped>(event.protection) : Untyped::kernel;
  }
  by_start_[event.start] = by_end_[event.start + event.length] = access;
}

AccessName KernelNames::access_at(u64 ip, bool is_end) const {
  const auto& accesses = is_end ? by_end_ : by_start_;
  const auto found = accesses.find(ip);
  return found != accesses.end() ? found->second : AccessName{.untyped = Untyped::kernel};
}

std::optional<KernelNames::InVariable> KernelNames::per_cpu_variable_at(u64 address) const {
  const auto after = per_cpu_areas_.upper_bound(address);
  if (after == per_cpu_areas_.begin()) return {};
  const u64 offset = address - *std::prev(after);
  const SymbolMap::Symbol* symbol = per_cpu_variables_.find(offset);
  if (symbol == nullptr) return {};
  return InVariable{symbol, offset - symbol->start};
}

void KernelNames::list_names(UsedNames& used) const {
  per_cpu_variables_.list_names(used);
  for (const auto* accesses : {&by_start_, &by_end_}) {
    for (const auto& [ip, access] : *accesses) {
      used.add(access.type);
      used.add(access.member);
    }
  }
}

}  // namespace addrtop
