#pragma once

namespace addrtop {

// Has libbpf tailor the programs in the sections "tailored_event" and "tailored_hook" as it loads
// them. Call it before opening such an object for loading. Throws std::system_error.
void tailor_while_loading();

}  // namespace addrtop
