#include "btf/kernel_memory.h"

namespace addrtop::types {

// On x86 the image lies in the last 2 GiB, whose very end is left to errors and small numbers.
Value KernelMemory::with_addresses(Value value) const {
  constexpr i64 image_start = -(i64{2} << 30);
  constexpr i64 image_end = -(i64{1} << 30);
  if (value.is(Value::Kind::number) && value.offsets.first > image_start &&
      value.offsets.first < image_end)
    value.kind = Value::Kind::address;
  return value;
}

const BtfTypes::Variable* KernelMemory::per_cpu_variable_at(i64 address) const {
  if (!per_cpu_) return nullptr;
  const u64 offset = static_cast<u64>(address) - per_cpu_->section;
  const auto variables = btf_.per_cpu_variables();
  const auto after = std::ranges::upper_bound(variables, offset, {}, &BtfTypes::Variable::offset);
  if (after == variables.begin()) return nullptr;
  const BtfTypes::Variable& variable = *std::prev(after);
  return offset - variable.offset < variable.size ? &variable : nullptr;
}

Value KernelMemory::variable_around(Offsets offsets, bool is_thread_local) {
  // What looks like an index of bytes may be the whole address, from alloc_percpu().
  if (!is_thread_local || offsets.step() == 1) return {};
  const BtfTypes::Variable* found = per_cpu_variable_at(offsets.first);
  if (found == nullptr) return {};
  Value variable = Value::variable(
      btf_.read(found->type), static_cast<u64>(offsets.first) - per_cpu_->section - found->offset,
      intern(std::string(found->name)));
  variable.offsets = offsets.from(variable.offsets.first);
  return variable;
}

std::optional<Value> KernelMemory::load_by_address(const Value& address) {
  const BtfTypes::Variable* own =
      address.is_exact(Value::Kind::thread) ? per_cpu_variable_at(address.offsets.first) : nullptr;
  const bool is_from_table = address.is(Value::Kind::address) && per_cpu_ &&
                             per_cpu_->bases == static_cast<u64>(address.offsets.first);
  if (!is_from_table && (own == nullptr || own->name != "this_cpu_off")) return {};
  return Value::exactly(Value::Kind::thread, 0);
}

}  // namespace addrtop::types
