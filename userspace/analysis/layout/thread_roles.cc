#include "analysis/layout/thread_roles.h"

#include <numeric>

namespace addrtop {
namespace {

bool is_padded(const layout::Record& record, u64 line_size) {
  return std::ranges::any_of(record.fields, [line_size](const layout::Field& field) {
    const bool is_filler = field.name == "_" || field.name.find("pad") != std::string::npos ||
                           field.name.find("Pad") != std::string::npos;
    return field.alignment >= line_size || (is_filler && 8 * line_size <= 2 * field.bits);
  });
}

// Whether one thread spends much on a field that another, with samples enough to tell, leaves
// alone.
bool have_roles(const SamplesByThread& threads, std::size_t field_count) {
  constexpr double least_samples = 20;
  for (std::size_t field = 0; field < field_count; ++field) {
    double least = 1;
    double most = 0;
    for (const auto& [thread, samples] : threads) {
      const double all = std::accumulate(samples.begin(), samples.end(), 0.0);
      if (all < least_samples) continue;
      least = std::min(least, static_cast<double>(samples[field]) / all);
      most = std::max(most, static_cast<double>(samples[field]) / all);
    }
    if (most >= 0.25 && least < most / 10) return true;
  }
  return false;
}

}  // namespace

bool keeps_threads_apart(const TypeLayout& type, const SamplesByThread& threads, u64 line_size) {
  if (threads.size() < 2) return false;
  const bool is_written = std::ranges::any_of(
      type.fields, [](const FieldUse& field) { return field.whole.counts.writes != 0; });
  return is_padded(type.record, line_size) ||
         (is_written && have_roles(threads, type.fields.size()));
}

}  // namespace addrtop
