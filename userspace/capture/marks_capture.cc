#include "capture/marks_capture.h"

namespace addrtop {

std::unique_ptr<Capture> with_marks(std::unique_ptr<Capture> raw,
                                    const CaptureOptions& /*options*/) {
  return raw;
}

}  // namespace addrtop
