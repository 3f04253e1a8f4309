#pragma once

#include <map>

#include "analysis/layout/code_sites.h"
#include "decode/function_code.h"
#include "layout/proposals.h"

namespace addrtop {

// The parts of a record's fields that an access of `width` bytes may touch.
std::vector<layout::Touch> touches_of(const layout::Record& record, const types::RecordPlace& place,
                                      u64 width);

// Whether two units or binaries describe one struct.
bool is_one_record(const types::Type& first, const types::Type& second);

// Finds the fields that code uses together. A sample falls on the access that waits for a line, and
// seldom on those that then find it in the cache, so the code around the samples is read too.
class UseFinder {
 public:
  // With `samples_all_code`, as a timer does, code without samples is taken to be cold.
  UseFinder(std::span<const CodeSite> sites, bool samples_all_code, SortBy sort);

  // `sites` are those that access `record`. The heaviest use comes first.
  std::vector<layout::Use> uses_of(const layout::Record& record, std::span<const u32> sites);

 private:
  std::span<const CodeSite> sites_;
  bool samples_all_code_;
  SortBy sort_;
  std::map<std::pair<const BinaryNames*, u64>, u64> samples_;  // by file offset
};

}  // namespace addrtop
