#pragma once

#include <span>
#include <string_view>

// Names that mean the same on every CPU.
namespace addrtop::counting {

struct Preset {
  const char* name;
  const char* papi_name;
  const char* description;
  // Formulas with " | " between them, of which the first that the host has is taken. One is a sum,
  // as in "A + 2*B - C". After "intel: " it holds only on that maker's CPUs.
  const char* recipes;
};

// The ratio of two presets or generic events.
struct Metric {
  const char* name;
  const char* description;
  const char* dividend;
  const char* divisor;
};

std::span<const Preset> presets();
std::span<const Metric> metrics();

// Finds a preset or a metric by its name in either case; null if there is none.
const Preset* find_preset(std::string_view name);
const Metric* find_metric(std::string_view name);

}  // namespace addrtop::counting
