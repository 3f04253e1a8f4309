#pragma once

#include "decode/instruction.h"
#include "types/memory.h"

namespace addrtop::types {

// The values of one function's analysis, each kept once, so that a state is small and quick to
// compare. It remembers what two of them come to, since that may take a walk through their types.
class ValuePool {
 public:
  explicit ValuePool(Memory& memory) : memory_(memory) {}

  const Value* keep(const Value& value) { return &*values_.insert(value).first; }
  [[nodiscard]] const Value* unknown() const { return unknown_; }

  const Value* join(const Value* first, const Value* second);
  const Value* refine(const Value* found, const Value& claim);
  const Value* load(const Value& address, u32 width);

 private:
  using Pair = std::pair<const Value*, const Value*>;
  struct PairHash {
    std::size_t operator()(const Pair& pair) const;
  };

  Memory& memory_;
  std::unordered_set<Value, Value::Hash> values_;
  const Value* unknown_ = keep({});
  std::unordered_map<Pair, const Value*, PairHash> joins_;
  std::unordered_map<Pair, const Value*, PairHash> refinements_;
  std::unordered_map<const Value*, const Value*> loads_;
};

// What the registers and the stack slots hold between two instructions.
class State {
 public:
  // How much a way's state counts where it meets others.
  enum class Trust : u8 {
    full,
    doubtful,  // the way may not exist, so it takes nothing away
    strict,    // the ways may lead to different places, so a type must hold on all
  };

  explicit State(const ValuePool& pool) { registers_.fill(pool.unknown()); }

  const Value& operator[](decode::Register number) const { return *registers_.at(number); }
  void set(decode::Register number, const Value* value) { registers_.at(number) = value; }

  // Slots go by their offsets from the canonical frame address. One that was not stored is null.
  [[nodiscard]] const Value* slot(i64 offset) const;
  void store(i64 offset, const Value* value);
  void forget(i64 offset, u64 size);

  // Changes a value in each register and slot that has it.
  void replace(const Value* old_value, const Value* new_value);
  void join(const State& other, Trust trust, ValuePool& pool);

  bool operator==(const State&) const = default;

 private:
  using Slot = std::pair<i64, const Value*>;

  std::array<const Value*, decode::instruction_start> registers_{};
  std::vector<Slot> slots_;  // sorted
};

}  // namespace addrtop::types
