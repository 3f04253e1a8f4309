#include "analysis/study.h"

namespace addrtop {

std::unique_ptr<Study> study_working_set(const StudyContext& /*context*/) { return nullptr; }

}  // namespace addrtop
