#include "analysis/study.h"

namespace addrtop {

std::unique_ptr<Study> study_numa(const StudyContext& /*context*/) { return nullptr; }

}  // namespace addrtop
