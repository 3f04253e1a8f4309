#pragma once

#include <functional>

#include "counting/quantity.h"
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

}  // namespace addrtop::counting
