#pragma once

#include "capture/capture.h"
#include "events/source_plan.h"
#include "system/command.h"
#include "system/target.h"

namespace addrtop {

// A live run that has been planned and checked against this host, and opens no event until asked.
// Every front end starts here.
class LiveSource {
 public:
  // `shown` are the keys and columns that the samples should be able to tell.
  LiveSource(const SourceRequest& source, const TargetRequest& target, const FilterRequest& filter,
             const Fields& shown);
  LiveSource(const LiveSource&) = delete;
  LiveSource& operator=(const LiveSource&) = delete;

  [[nodiscard]] const SourcePlan& plan() const { return plan_; }
  [[nodiscard]] const Target& target() const { return target_.value(); }
  [[nodiscard]] Filter& filter() { return filter_.value(); }
  // Complete after open().
  [[nodiscard]] const RunInfo& info() const { return info_; }

  // This object and `command`, which may be null and is not started, must outlive the capture.
  // On the mmap path it leaves all of the filter to the caller.
  std::unique_ptr<Capture> open(Command* command, CaptureOptions options);

 private:
  std::optional<Filter> filter_;
  SourcePlan plan_;
  std::optional<Target> target_;
  RunInfo info_;
};

// What a capture of `run` leaves of `filter` to its caller, for a SampleRoute; null for nothing.
inline const Filter* left_to_userspace(const Filter& filter, const RunInfo& run) {
  const bool is_left = run.path == "mmap" ? !filter.keeps_everything() : filter.needs_userspace();
  return is_left ? &filter : nullptr;
}

}  // namespace addrtop
