#pragma once

#include "bpf/control.h"

namespace addrtop {

// Turns on those shortcuts of bpf/shortcuts.bpf.h that give what the whole pipeline would, and that
// can spare it work. All other settings must be complete.
void choose_shortcuts(at_settings& settings);

}  // namespace addrtop
