#pragma once

#include <map>
#include <string>

#include "model/process_event.h"

namespace addrtop {

// Reads the build ids of mapped files, each file once.
class BuildIds {
 public:
  // Raw bytes; empty if the file has none, or is no longer the one that was mapped.
  const std::string& of(const ProcessEvent& mapping);

 private:
  std::map<std::tuple<u64, u64, std::string>, std::string> known_;
};

}  // namespace addrtop
