#pragma once

#include <map>

#include "unwind/unwinder.h"

namespace addrtop::allocs {

// Names a block after the innermost caller that is the program's own.
class SiteNames {
 public:
  SiteNames(const ProcessTable& processes, std::string_view architecture,
            std::vector<std::string> wrappers)
      : processes_(processes),
        unwinder_(processes, architecture, true),
        wrappers_(std::move(wrappers)) {}

  // The name of the block that a record of the probes starts, with `processes` at its time. Nothing
  // if its caller is unknown.
  std::optional<std::string_view> name_of(const Sample& start);

 private:
  struct Site {
    std::string name;
    bool is_skipped = true;
  };

  const Site* site_at(u32 pid, u64 return_address);
  [[nodiscard]] Site describe(u32 pid, u64 call, const Mapping& code) const;
  [[nodiscard]] bool is_skipped(std::string_view name, std::string_view file) const;

  const ProcessTable& processes_;
  unwind::Unwinder unwinder_;
  std::vector<std::string> wrappers_;
  // The sites by offset, path, build id and stamp.
  std::map<std::tuple<u64, u32, std::optional<u32>, u32>, Site> sites_;
  Site passing_site_;  // in code that may change, as a JIT's does
};

}  // namespace addrtop::allocs
