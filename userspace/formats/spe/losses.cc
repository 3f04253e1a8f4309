#include "formats/spe/losses.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

namespace addrtop::spe {
namespace {

std::string counted(u64 count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

void Gaps::count(u64 flags) {
  if ((flags & PERF_AUX_FLAG_TRUNCATED) != 0) ++truncated;
  if ((flags & PERF_AUX_FLAG_PARTIAL) != 0) ++partial;
  if ((flags & PERF_AUX_FLAG_COLLISION) != 0) ++collisions;
}

std::vector<std::string> describe_losses(const Damage& damage, const Gaps& gaps) {
  std::vector<std::string> warnings;
  if (damage.packets != 0 || damage.records != 0) {
    warnings.push_back(fmt::format("has {}; {} spoiled or cut short, and counted as lost",
                                   counted(damage.packets, "damaged SPE packet"),
                                   counted(damage.records, "record")));
  }
  if (gaps.truncated != 0) {
    warnings.push_back(fmt::format(
        "lacks an unknown number of samples: the SPE buffer was full {} (truncated); use a "
        "larger buffer or a longer period",
        counted(gaps.truncated, "time")));
  }
  if (gaps.partial != 0) {
    warnings.push_back(
        fmt::format("has {} whose last record is partial", counted(gaps.partial, "SPE chunk")));
  }
  if (gaps.collisions != 0) {
    warnings.push_back(fmt::format(
        "has {} with collisions: samples were dropped while another was under way; use a longer "
        "period",
        counted(gaps.collisions, "SPE chunk")));
  }
  return warnings;
}

}  // namespace addrtop::spe
