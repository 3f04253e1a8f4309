#include "types/computed_pointer.h"

namespace addrtop::types {
namespace {

// Runs a DWARF expression on what is known of the registers.
class AbstractExpression {
 public:
  AbstractExpression(const State& state, const State& on_entry, ValuePool& pool)
      : state_(state), on_entry_(on_entry), pool_(pool) {}

  // Returns false for an operation of which not even the number of operands is known.
  bool run(const Dwarf_Op& step) {
    if (const auto value = operand_of(step)) {
      stack_.push_back(*value);
      return true;
    }
    if (stack_.empty()) return false;
    const Value last = stack_.back();
    if (const auto value = result_of(step, last)) {
      stack_.back() = *value;
      return true;
    }
    stack_.pop_back();
    const auto value = stack_.empty() ? std::nullopt : result_of(step, stack_.back(), last);
    if (value) stack_.back() = *value;
    return value.has_value();
  }

  [[nodiscard]] Value result() const { return stack_.empty() ? Value{} : stack_.back(); }

 private:
  [[nodiscard]] std::optional<Value> operand_of(const Dwarf_Op& step) const {
    if (step.atom >= DW_OP_lit0 && step.atom <= DW_OP_lit31)
      return Value::exactly(Value::Kind::number, static_cast<u64>(step.atom - DW_OP_lit0));
    if (step.atom >= DW_OP_const1u && step.atom <= DW_OP_consts)
      return Value::exactly(Value::Kind::number, step.number);
    if (step.atom >= DW_OP_breg0 && step.atom <= DW_OP_breg31)
      return state_[static_cast<decode::Register>(step.atom - DW_OP_breg0)].shifted(step.number);
    switch (step.atom) {
      case DW_OP_addr: return Value::exactly(Value::Kind::address, step.number);
      case DW_OP_fbreg: return Value{};
      case DW_OP_entry_value: return on_entry_[static_cast<decode::Register>(step.number)];
      default: return {};
    }
  }

  std::optional<Value> result_of(const Dwarf_Op& step, const Value& only) {
    switch (step.atom) {
      case DW_OP_deref: return *pool_.load(only, pointer_size);
      case DW_OP_plus_uconst: return only.shifted(step.number);
      case DW_OP_neg: return multiple_of(only, ~u64{0});
      case DW_OP_stack_value: return only;
      case DW_OP_convert:
      case DW_OP_GNU_convert:
      case DW_OP_deref_size:
      case DW_OP_not: return Value{};
      default: return {};
    }
  }

  static std::optional<Value> result_of(const Dwarf_Op& step, const Value& left,
                                        const Value& right) {
    const bool is_constant = right.is_exact(Value::Kind::number);
    const auto constant = static_cast<u64>(right.offsets.first);
    switch (step.atom) {
      case DW_OP_plus: return sum_of(left, right);
      case DW_OP_minus: return difference_of(left, right);
      case DW_OP_mul: return product_of(left, right);
      case DW_OP_shl:
        return is_constant && constant < 64 ? multiple_of(left, u64{1} << constant) : Value{};
      case DW_OP_and: return is_constant ? masked(left, constant) : Value{};
      case DW_OP_div:
      case DW_OP_mod:
      case DW_OP_or:
      case DW_OP_shr:
      case DW_OP_shra:
      case DW_OP_xor: return Value{};
      default: return {};
    }
  }

  const State& state_;
  const State& on_entry_;
  ValuePool& pool_;
  std::vector<Value> stack_;
};

}  // namespace

Value ComputedPointer::source(const State& state, const State& on_entry, ValuePool& pool) const {
  AbstractExpression expression(state, on_entry, pool);
  for (const Dwarf_Op& step : steps) {
    if (!expression.run(step)) return {};
  }
  const Value result = expression.result();
  return steps.back().atom == DW_OP_stack_value ? result : *pool.load(result, pointer_size);
}

}  // namespace addrtop::types
