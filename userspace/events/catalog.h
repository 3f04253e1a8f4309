#pragma once

#include "events/hardware.h"

namespace addrtop {

// Something that --source or -e can name.
struct CatalogEntry {
  std::string kind;  // source, software, hardware, cache, pmu, term or vendor
  std::string name;
  std::string detail;
  bool available = true;
};

std::vector<CatalogEntry> list_events(const HardwareSupport& hardware);

// The entries that hold `word` in their kind, name or detail, in either case.
std::vector<CatalogEntry> matching(std::vector<CatalogEntry> entries, std::string_view word);

}  // namespace addrtop
