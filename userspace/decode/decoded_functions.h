#pragma once

#include <map>

#include "binary/binary.h"
#include "decode/function_code.h"

namespace addrtop::decode {

// The functions of one binary, each decoded when first asked for, and kept within a budget.
class DecodedFunctions {
 public:
  explicit DecodedFunctions(Binary& binary);

  [[nodiscard]] std::size_t memory_used() const { return memory_used_; }

  // Null where no function is known, or the machine is one that we cannot decode. Valid until the
  // next call.
  const FunctionCode* function_at(u64 address);

 private:
  [[nodiscard]] std::optional<FunctionCode> read_function(Bounds bounds) const;
  void add_entries_from_other_parts(FunctionCode& function);

  Binary& binary_;
  std::optional<Isa> isa_;
  // By start and size, since .eh_frame and a symbol may disagree on the size.
  std::map<std::pair<u64, u64>, std::optional<FunctionCode>> functions_;
  std::size_t memory_used_ = 0;
};

}  // namespace addrtop::decode
