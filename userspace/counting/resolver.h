#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "counting/quantity.h"
#include "events/event_names.h"
#include "events/hardware.h"

namespace addrtop::counting {

// What a name is resolved against.
struct CountingHost {
  HardwareSupport hardware;
  bool may_count_kernel = true;
  // Throws an error with a reason unless the kernel can count the quantity.
  std::function<void(const Quantity&)> try_out;
};

CountingHost this_counting_host();

// `error`, which came from reading an event's name, with a reason if it had none.
Error with_reason(const Error& error);

// `name` is a metric, a preset, or one event in perf's syntax. Throws an error whose reason says
// why the host cannot count it.
Quantity resolve(const std::string& name, const CountingHost& host);

// The names in a list such as "a,{b,c}:u", by group: {a} and {b:u, c:u}.
std::vector<std::vector<std::string>> split_into_groups(std::string_view list);

// The presets, metrics and resctrl events that hold `word`, each with how the host counts it or why
// it cannot.
std::vector<CatalogEntry> list_countable(const CountingHost& host, std::string_view word);

}  // namespace addrtop::counting
