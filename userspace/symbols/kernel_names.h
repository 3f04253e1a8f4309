#pragma once

#include <set>
#include <unordered_map>

#include "model/namer.h"
#include "symbols/symbol_map.h"

namespace addrtop {

// What a run has learnt of its kernel's types: the accesses of its sampled instructions, and the
// variables of which each CPU has a copy.
class KernelNames {
 public:
  struct InVariable {
    const SymbolMap::Symbol* symbol;
    u64 offset;
  };

  explicit KernelNames(NamePool& names) : names_(names) {}

  void clear();
  void apply(const ProcessEvent& event);

  // For the instruction that starts at `ip`, or else that ends there.
  [[nodiscard]] AccessName access_at(u64 ip, bool is_end) const;
  [[nodiscard]] std::optional<InVariable> per_cpu_variable_at(u64 address) const;

  void list_names(UsedNames& used) const;

 private:
  void add_access(const ProcessEvent& event);

  NamePool& names_;
  std::unordered_map<u64, AccessName> by_start_;
  std::unordered_map<u64, AccessName> by_end_;
  std::set<u64> per_cpu_areas_;  // their starts
  SymbolMap per_cpu_variables_;  // by their offsets in an area
};

}  // namespace addrtop
