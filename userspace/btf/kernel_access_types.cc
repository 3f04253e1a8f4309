#include "btf/kernel_access_types.h"

#include "btf/kernel_function.h"

namespace addrtop::types {

std::optional<KernelAccessTypes::Found> KernelAccessTypes::find(u64 byte, bool is_last) {
  const auto function = kernel_.function_at(byte);
  if (!function) return {};
  const auto [known, is_new] = functions_.try_emplace(function->start);
  if (is_new) known->second = analyse(*function);
  const auto* answer = known->second.find(byte - function->start, is_last);
  if (answer == nullptr) return {};
  return Found{{function->start + answer->offset, answer->length}, answer->access};
}

FunctionAccesses KernelAccessTypes::analyse(const RunningKernel::Function& function) {
  constexpr u64 usual_instruction_size = 4;
  if (function.size > usual_instruction_size * FunctionAccesses::most_instructions) return {};
  const decode::FunctionCode code(kernel_.isa, function.start,
                                  kernel_.read(function.start, function.size));
  if (code.size() == 0) return {};
  KernelFunction facts(kernel_, memory_, function.name, code);
  if (facts.has_breakpoint()) return {};
  return {memory_, facts, accesses_};
}

}  // namespace addrtop::types
