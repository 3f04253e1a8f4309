#pragma once

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// `--watch WHERE[/LEN][:w]`, where WHERE is an address or SYMBOL[+OFFSET].
struct Watch {
  std::string symbol;  // empty for an address
  u64 offset = 0;      // from the symbol, or the address itself
  std::optional<u64> length;
  bool writes_only = false;
};

Watch parse_watch(std::string_view text);

// Aims a breakpoint event at `watch`, given where its symbol lies; both are 0 for an address.
void aim_breakpoint(perf_event_attr& attr, const Watch& watch, u64 symbol_address, u64 symbol_size);

}  // namespace addrtop
