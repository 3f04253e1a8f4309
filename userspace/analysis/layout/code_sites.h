#pragma once

#include "analysis/key_index.h"
#include "analysis/report.h"
#include "analysis/report_request.h"
#include "types/record_place.h"

namespace addrtop {

// An atomic counts as a read and as a write.
struct AccessCounts {
  Tally tally{};
  u64 reads = 0;
  u64 writes = 0;

  // A source may not tell reads from writes.
  [[nodiscard]] bool has_operations() const { return reads + writes != 0; }

  AccessCounts& operator+=(const AccessCounts& more) {
    tally += more.tally;
    reads += more.reads;
    writes += more.writes;
    return *this;
  }
};

// One instruction of a binary in all processes, or one of the kernel or of generated code.
struct CodeSite {
  PlaceInBinary in_binary;
  CodePlace place;
  bool follows_access = false;  // the ip is that of the next instruction, as after a watchpoint
  types::RecordPlace in_record{};
  AccessCounts counts{};
};

// Tallies samples by their instructions.
class CodeSites {
 public:
  static constexpr u32 no_site = ~u32{0};

  explicit CodeSites(const ProcessTable& processes) : processes_(processes), recent_(4096) {}

  // Returns the number of the sample's site. `run` tells apart the processes of different files.
  u32 add(u32 run, const Sample& sample);

  [[nodiscard]] const std::vector<CodeSite>& all() const { return sites_; }

 private:
  struct Recent {
    std::array<u64, 4> key{};  // generation; run and pid; ip; role
    u32 site = no_site;
  };

  u32 find_site(u32 run, const Sample& sample, u64 role);

  const ProcessTable& processes_;
  std::vector<Recent> recent_;
  KeyIndex index_{4};
  std::vector<CodeSite> sites_;
};

// Whether a file of counts still tells each row's instruction, as single samples do.
bool tells_instructions(const RunInfo& info, const ReportRequest& request);
// Throws a usage error that names `flag`, unless it does.
void require_instructions(const RunInfo& info, const ReportRequest& request, std::string_view flag);

// Whether `asked` is `name`, also without the namespaces, arguments or notes that it has.
bool goes_by(std::string_view name, std::string_view asked);

// The first few with commas between them, for the fix of an error.
std::string list_hottest(std::span<const std::string_view> names);

}  // namespace addrtop
