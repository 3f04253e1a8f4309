#pragma once

#include "layout/record.h"
#include "types/program.h"

namespace addrtop::layout {

// `type` is a struct, class or union of the program.
Record read_record(types::Program& program, const types::Type& type);

}  // namespace addrtop::layout
