#pragma once

#include "views/advice.h"

namespace addrtop {

// Adds `pad` for false sharing and `shard` for true sharing, once for each subject.
void advise_on_sharing(const Report& report, std::vector<Advice>& advice);

}  // namespace addrtop
