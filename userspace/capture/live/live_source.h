#pragma once

#include "capture/capture.h"
#include "sources/source.h"
#include "system/target.h"

namespace addrtop {

// Fills in what this process is allowed to do.
SourceRequest with_own_privileges(SourceRequest request);

// A live run, planned from the flags and from what this host offers.
class LiveSource final : public CaptureSource {
 public:
  // `shown` are the keys and columns that the samples should be able to tell.
  LiveSource(const SourceRequest& source, const TargetRequest& target, const FilterRequest& filter,
             const Fields& shown);

  [[nodiscard]] const SourcePlan& plan() const { return plan_; }
  [[nodiscard]] const Target& target() const { return target_.value(); }
  // Samples `target` in place of the one that info() describes. No capture may be open.
  void retarget(const TargetRequest& target) { target_ = Target(target); }
  // Whether a grouping by `keys` would be counted in the kernel.
  [[nodiscard]] bool can_count_in_kernel(const Fields& keys) const;
  [[nodiscard]] PageLookups page_lookups(const CaptureOptions& options) const;

  [[nodiscard]] const RunInfo& info() const override { return info_; }
  [[nodiscard]] const Filter& filter() const override { return filter_.value(); }
  [[nodiscard]] Supply supply() const override;
  std::unique_ptr<Capture> open(Command* command, const CaptureOptions& options) override;

 private:
  void make_plan(SourceRequest request, const HardwareSupport& hardware,
                 const FilterRequest& filter, const Fields& shown);

  std::optional<Filter> filter_;
  SourcePlan plan_;
  std::optional<Target> target_;
  PageLookups asked_lookups_;  // for what is shown or filtered by
  RunInfo info_;
};

}  // namespace addrtop
