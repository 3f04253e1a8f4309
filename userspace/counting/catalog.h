#pragma once

#include "counting/resolver.h"
#include "events/catalog.h"

namespace addrtop::counting {

// The presets, metrics and resctrl events that hold `word`, each with how the host counts it or why
// it cannot.
std::vector<CatalogEntry> list_countable(const CountingHost& host, std::string_view word);

}  // namespace addrtop::counting
