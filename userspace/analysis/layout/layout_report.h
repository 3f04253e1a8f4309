#pragma once

#include "analysis/layout/code_sites.h"
#include "layout/proposals.h"

namespace addrtop {

// The samples on one field, or on one member within it. Shares are of the type's samples.
struct MemberUse {
  std::string_view member{};  // as the key `member` has it; empty for a whole field
  AccessCounts counts{};
  double share = 0;
  std::size_t threads = 0;                    // 0 is unknown
  std::vector<std::string_view> functions{};  // the hottest first
};

struct FieldUse {
  MemberUse whole;
  std::vector<MemberUse> parts{};  // the hottest first; none for a field without members
  bool is_used = false;            // by the sampled code, even if no sample fell on that access
};

struct TypeLayout {
  std::string_view name;
  std::string binary;
  layout::Record record;
  Tally tally{};
  double share = 0;
  std::vector<FieldUse> fields{};  // for each of the record's
  MemberUse unplaced{};            // accesses that may be to any of several fields
  // Whether most samples fall on more objects than the CPU's own caches hold.
  bool outgrows_cache = false;
  bool is_packed = false;
  std::vector<layout::Proposal> proposals{};
};

struct LayoutReport {
  std::vector<TypeLayout> types{};  // the hottest first
  u64 line_size = 64;
  bool is_listed = true;  // if not, it has only the types that may get advice
  // The share of the samples that lack a type for want of DWARF.
  double share_without_dwarf = 0;
};

}  // namespace addrtop
