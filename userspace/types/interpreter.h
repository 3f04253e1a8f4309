#pragma once

#include "types/calls.h"
#include "types/function_facts.h"

namespace addrtop::types {

// Runs the blocks of one function on what is known of their values, and notes where each access
// leads.
class Interpreter {
 public:
  Interpreter(Memory& memory, FunctionFacts& function);

  [[nodiscard]] FunctionFacts& function() { return function_; }
  [[nodiscard]] ValuePool& pool() { return pool_; }
  [[nodiscard]] decode::Register sp() const { return stack_pointer_of(code_.isa()); }
  [[nodiscard]] std::span<const decode::Instruction> instructions() const { return instructions_; }

  // What holds at an instruction, whichever way led there.
  State blank_state(u32 index);
  // Sets the register from which the unwind table finds the frame at an instruction.
  void find_frame(State& state, u32 index);
  void run(decode::FunctionCode::Block block, State& state);
  // Makes a conflict of each access in a block, whose values were still changing.
  void distrust(decode::FunctionCode::Block block);

  // Where the instruction's access led when it was last run. Null for what only the compiler knows.
  [[nodiscard]] const Value* address_at(u32 index) const { return addresses_[index]; }

  // What DWARF claims of the pointer that an instruction loads; else null.
  [[nodiscard]] const Value* loaded_at(u32 index) const;

 private:
  // Until the instruction `end`, so many bytes at `source` are of another type than that says.
  struct Cast {
    u32 end;
    Value source;
    u64 size;
  };

  void apply(const Value& claim, decode::Register holder, State& state);
  void note_in_hindsight(u32 origin, const Value& claim);
  void note_casts(const State& state);
  // Whether a variable that no register has may take the memory at an address for another type.
  bool is_under_cast(const Value& address);
  bool is_placed_over(const Value& address, const decode::MemoryOperand& operand);
  void execute(const decode::Instruction& instruction, State& state);
  void call(const decode::Instruction& instruction, const Value& loaded, State& state);

  Value read(decode::Register number, State& state, u32 operand);
  Value evaluate(const decode::Sum& sum, State& state, const Value* loaded = nullptr);
  Value derive(const decode::Derivation& derivation, State& state, const Value& loaded);
  void write(decode::Register number, Value value, State& state);
  void write_new(decode::Register number, Value value, State& state, u32 operand);

  Value address_of(const decode::MemoryOperand& operand, State& state);
  Value load(const Value& address, u32 width, const State& state);
  void store(const Value& address, const decode::Instruction& instruction, State& state);
  // The variable that a pointer into the frame leads to; else the pointer itself.
  Value on_stack(const Value& address, const State& state, bool is_store = false);
  Value spilled_pointer(const Value& address, const decode::Instruction& instruction,
                        const State& state);

  Memory& memory_;
  FunctionFacts& function_;
  const decode::FunctionCode& code_;
  const Convention& convention_;
  std::span<const decode::Instruction> instructions_;
  ValuePool pool_{memory_};
  std::vector<const Value*> addresses_;
  // A claim tells the type of a value from where it was made, if no way parts in between.
  std::unordered_map<u32, Value> hindsight_;  // by origin
  bool has_new_hindsight_ = false;
  State on_entry_{pool_};
  // The computed pointers that come into force at each instruction, or are so at a block's start.
  std::vector<std::vector<const ComputedPointer*>> computed_at_;
  std::vector<Cast> casts_;  // in the block so far
  decode::FunctionCode::Block block_{};
  u32 index_ = 0;
};

}  // namespace addrtop::types
