#pragma once

#include <addrtop/base.h>

#include "counting/scope.h"

namespace addrtop::library {

// Checks the caller's target, which may be null, against this host.
counting::Scope scope_of(const addrtop_target* given);

}  // namespace addrtop::library
