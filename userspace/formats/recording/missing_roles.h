#pragma once

#include "model/run.h"
#include "model/sample.h"

namespace addrtop::recording {

// Gives the samples of a recording that has no roles of ips those that its description makes
// certain.
class MissingRoles {
 public:
  // `of_source` holds the at_trait bits that the source gives to all its ips.
  MissingRoles(const RunInfo& info, u32 of_source);

  void add_to(std::span<Sample* const> samples) const;

 private:
  std::array<u32, AT_UNKNOWN_EVENT + 1> traits_{};  // by event
};

}  // namespace addrtop::recording
