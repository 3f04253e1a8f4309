#pragma once

#include <set>

#include "types/function_facts.h"

namespace addrtop::types {

// What each instruction of one function accesses.
class FunctionAccesses {
 public:
  struct Answer {
    u32 offset;
    u8 length;
    const TypedAccess* access;  // null if the function was not analysed
  };

  // The analysis takes about a kilobyte for each instruction while it runs.
  static constexpr u32 most_instructions = 48'000;

  FunctionAccesses() = default;
  // Finds only where the instructions are.
  explicit FunctionAccesses(const decode::FunctionCode& code);
  // The answers point into `kept`, which has each once for all functions.
  FunctionAccesses(Memory& memory, FunctionFacts& function, std::set<TypedAccess>& kept);

  // The instruction whose first byte, or else whose last, is at an offset. Null if there is none.
  [[nodiscard]] const Answer* find(u64 offset, bool is_last) const;

 private:
  std::vector<Answer> answers_;  // sorted
};

}  // namespace addrtop::types
