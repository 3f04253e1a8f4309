#pragma once

#include <functional>

#include "counting/quantity.h"
#include "events/hardware.h"

namespace addrtop::counting {

// What a name is resolved against.
struct CountingHost {
  HardwareSupport hardware;
  bool may_count_kernel = true;
  // Throws a CodedError unless the kernel can count the quantity.
  std::function<void(const Quantity&)> try_out;
};

CountingHost this_counting_host();

// `name` is a metric, a preset, or one event in perf's syntax. Throws a CodedError that says why
// the host cannot count it.
Quantity resolve(const std::string& name, const CountingHost& host);

}  // namespace addrtop::counting
