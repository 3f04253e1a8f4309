#pragma once

#include <map>

#include "decode/decoding_credit.h"
#include "decode/ways.h"

namespace addrtop::decode {

// Decodes code for which no file has the functions' bounds, such as a JIT's. It takes the stretch
// around an address, so as to see the jumps that lead there, and keeps those within a budget.
class InferredCode {
 public:
  struct Source {
    u64 owner;  // tells one process's or file's code from another's
    Isa isa;
    Bounds whole;                    // of the memory that holds code
    std::optional<Bounds> function;  // by a perf map
    std::function<std::vector<u8>(u64 address, u64 size)> read;
  };

  // Nothing if the code cannot be read or decoded, or is not what `carried` has, unless that is
  // null.
  std::optional<Ways> ways_at(u64 address, const Source& source, const at_machine* carried);

 private:
  const FunctionCode* stretch_at(u64 address, Bounds bounds, const Source& source,
                                 const at_machine* carried);

  std::map<std::tuple<u64, u64, u64>, FunctionCode> stretches_;  // by owner, start and size
  std::size_t memory_used_ = 0;
  DecodingCredit credit_;
};

}  // namespace addrtop::decode
