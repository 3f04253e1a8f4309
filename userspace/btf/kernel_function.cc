#include "btf/kernel_function.h"

#include "model/text.h"
#include "types/calls.h"

namespace addrtop::types {
namespace {

// BTF does not mark them.
constexpr auto kernel_dead_ends = std::to_array<std::string_view>(
    {"__stack_chk_fail", "__fortify_panic", "fortify_panic", "panic", "usercopy_abort", "do_exit",
     "do_group_exit", "do_task_dead", "make_task_dead", "kthread_exit"});

}  // namespace

KernelFunction::KernelFunction(const RunningKernel& kernel, KernelMemory& memory,
                               std::string_view name, const decode::FunctionCode& code)
    : FunctionFacts(code, Language::c),
      kernel_(kernel),
      memory_(memory),
      prototype_(prototype_of(name)) {
  ignore_tracer();
}

// A compiler's copy of a function, such as "walk.isra.0", has other parameters. BTF has no entry by
// such a name, or only that of the original.
const Type* KernelFunction::prototype_of(std::string_view name) {
  if (name.find('.') != std::string_view::npos || !kernel_.has_true_prototype(name)) return nullptr;
  return memory_.btf().function_named(name);
}

const std::string& KernelFunction::callee_of(u32 call) {
  const i64 distance = instructions()[call].target;
  const u64 target = distance != 0 ? address_of(call) + static_cast<u64>(distance) : 0;
  const auto [known, is_new] = callees_.try_emplace(target);
  if (is_new && target != 0) {
    if (auto callee = kernel_.function_at(target); callee && callee->start == target)
      known->second = std::move(callee->name);
  }
  return known->second;
}

// While a function is traced, it begins with a call that keeps all registers. A landing pad may
// come before that, and on arm64 a copy of the return address.
void KernelFunction::ignore_tracer() {
  constexpr u32 places = 3;
  for (u32 index = 0; index < std::min(places, code().size()); ++index) {
    const decode::Instruction& instruction = instructions()[index];
    if (instruction.flow == decode::Flow::call && instruction.target != 0) {
      const std::string& callee = callee_of(index);
      if (callee.empty() ||
          starts_with_any(callee, {"__fentry__", "ftrace_caller", "ftrace_regs_caller"}))
        ignore(index);
      return;
    }
    if (instruction.memory || instruction.flow != decode::Flow::next) return;
  }
}

// The kernel pads with int3 only where control does not go on.
bool KernelFunction::has_breakpoint() const {
  return std::ranges::any_of(code().blocks(), [this](decode::FunctionCode::Block block) {
    const bool is_reached =
        block.first == 0 || !code().predecessors(code().block_of(block.first)).empty();
    for (u32 index = block.first; is_reached && index <= block.last; ++index) {
      const decode::Instruction& instruction = instructions()[index];
      // After a call, the padding runs on to the function's end.
      if (instruction.traps && instruction.is_padding && index + 1 < code().size() &&
          !instructions()[index + 1].is_padding &&
          (index == block.first || !instructions()[index - 1].traps))
        return true;
    }
    return false;
  });
}

std::vector<Claim> KernelFunction::claims_on_entry(u32 index) {
  constexpr u64 largest_in_registers = 2 * pointer_size;
  std::vector<Claim> claims;
  // A large result takes a hidden parameter.
  if (index != 0 || prototype_ == nullptr ||
      memory_.btf().target_of(*prototype_).size > largest_in_registers)
    return claims;
  // The ninth of arm64 is for that result.
  auto registers = Convention::of(code().isa(), language()).arguments;
  registers = registers.first(std::min<std::size_t>(registers.size(), 8));
  for (const Type* parameter : memory_.btf().parameters_of(*prototype_)) {
    const u64 words = round_up(parameter->size, pointer_size) / pointer_size;
    const bool is_pair_of_words = words == 2 && parameter->is(Type::Kind::record);
    if ((words != 1 && !is_pair_of_words) || words > registers.size()) break;
    for (u64 word = 0; word < words; ++word)
      claims.push_back(
          {0, registers[word], memory_.value_in(*parameter, word * pointer_size, nullptr)});
    registers = registers.subspan(words);
  }
  return claims;
}

std::optional<bool> KernelFunction::returns(u32 call) {
  return std::ranges::count(kernel_dead_ends, callee_of(call)) == 0;
}

std::vector<Value> KernelFunction::results_of(u32 call, const Value& target,
                                              const State& /*before*/) {
  const bool is_through_pointer =
      target.is(Value::Kind::pointer) && !target.is_loose && target.type->is(Type::Kind::function);
  const Type* callee = is_through_pointer ? target.type : prototype_of(callee_of(call));
  std::vector<Value> results(Convention::of(code().isa(), language()).results.size());
  if (callee == nullptr) return results;
  const Type& type = memory_.btf().target_of(*callee);
  if (type.size == pointer_size) results[0] = memory_.value_in(type, 0, nullptr);
  return results;
}

}  // namespace addrtop::types
