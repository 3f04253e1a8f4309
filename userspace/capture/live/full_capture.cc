#include "capture/live/full_capture.h"

#include "capture/live/allocation_capture.h"
#include "capture/marks/marks_capture.h"
#include "capture/staged_capture.h"
#include "pipeline/unwind_stage.h"

namespace addrtop {
namespace {

class UnwindingCapture final : public StagedCapture {
 public:
  UnwindingCapture(std::unique_ptr<Capture> raw, const HostFacts& host, bool is_live)
      : StagedCapture(std::move(raw)), stage_(host, is_live, onward()) {}

 private:
  Sink& stage() override { return stage_; }

  UnwindStage stage_;
};

}  // namespace

std::unique_ptr<Capture> open_full_capture(const SourcePlan& plan, const Target& target,
                                           Command* command, const Filter& filter,
                                           const CaptureOptions& options) {
  auto capture = options.allocations
                     ? open_allocation_capture(plan, target, command, filter, options)
                     : open_live_capture(plan, target, command, filter, options);
  if (options.extra.user_stack) capture = with_unwinding(std::move(capture), describe_host(), true);
  return with_marks(std::move(capture), options);
}

std::unique_ptr<Capture> with_unwinding(std::unique_ptr<Capture> raw, const HostFacts& host,
                                        bool is_live) {
  return std::make_unique<UnwindingCapture>(std::move(raw), host, is_live);
}

}  // namespace addrtop
