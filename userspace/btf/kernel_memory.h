#pragma once

#include "btf/per_cpu.h"
#include "types/memory.h"

namespace addrtop::types {

// The kernel's memory by its BTF, which has no variables but those of each CPU.
class KernelMemory final : public Memory {
 public:
  KernelMemory(BtfTypes& types, MemberNames& names, std::optional<PerCpuLayout> per_cpu)
      : Memory(types, names), btf_(types), per_cpu_(per_cpu) {}

  [[nodiscard]] BtfTypes& btf() const { return btf_; }
  [[nodiscard]] Value with_addresses(Value value) const override;

 private:
  Value variable_around(Offsets offsets, bool is_thread_local) override;
  std::optional<Value> load_by_address(const Value& address) override;
  Target target_at(const Path& path) override {
    return {&btf_.target_of(*path.back().type), Extent::unknown};
  }
  [[nodiscard]] Untyped reason_without_variable() const override { return Untyped::kernel; }
  [[nodiscard]] const BtfTypes::Variable* per_cpu_variable_at(i64 address) const;

  BtfTypes& btf_;
  std::optional<PerCpuLayout> per_cpu_;
};

}  // namespace addrtop::types
