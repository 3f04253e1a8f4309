#include "btf/per_cpu.h"

#include <set>

#include "decode/function_code.h"

namespace addrtop::types {
namespace {

// The one fixed address of the words that a function loads through a segment with a stride. A
// stride of 0 is for no index.
std::optional<u64> only_address_in(const RunningKernel& kernel, u64 start,
                                   decode::MemoryOperand::Segment segment, u64 stride) {
  const auto function = kernel.function_at(start);
  if (!function || function->start != start) return {};
  const decode::FunctionCode code(kernel.isa, start, kernel.read(start, function->size));
  std::set<u64> addresses;
  for (u32 index = 0; index < code.size(); ++index) {
    const auto operand = code.instruction(index).memory;
    if (!operand || operand->segment != segment || operand->width != pointer_size) continue;
    const auto& [base, scaled] = operand->address.terms;
    if ((scaled.number != decode::no_register ? scaled.factor : 0) != stride) continue;
    if (base.number == decode::no_register) addresses.insert(operand->address.constant);
    if (base.number == decode::instruction_start)
      addresses.insert(start + code.offset_of(index) + operand->address.constant);
  }
  return addresses.size() == 1 ? std::optional(*addresses.begin()) : std::nullopt;
}

}  // namespace

std::optional<PerCpuLayout> find_per_cpu_layout(const RunningKernel& kernel, const BtfTypes& types,
                                                const std::map<std::string_view, u64>& witnesses) {
  using Segment = decode::MemoryOperand::Segment;
  constexpr u64 section_alignment = 4096;
  const auto seen_in = [&](std::string_view name, Segment segment, u64 stride) {
    const auto witness = witnesses.find(name);
    return witness != witnesses.end() ? only_address_in(kernel, witness->second, segment, stride)
                                      : std::nullopt;
  };
  const auto& [entry, body, indexer] = per_cpu_witnesses;
  auto address = seen_in(entry, Segment::gs, 0);
  if (!address) address = seen_in(body, Segment::gs, 0);
  // From Linux 6.2 to 6.14, the current task is the first member of `pcpu_hot`.
  const auto variables = types.per_cpu_variables();
  const auto current = std::ranges::find_if(variables, [](const BtfTypes::Variable& variable) {
    return variable.name == "current_task" || variable.name == "pcpu_hot";
  });
  if (!address || current == variables.end() ||
      (*address - current->offset) % section_alignment != 0)
    return {};
  return PerCpuLayout{*address - current->offset, seen_in(indexer, Segment::none, pointer_size)};
}

}  // namespace addrtop::types
