#pragma once

#include "capture/command.h"
#include "capture/delivery.h"

namespace addrtop {

// Opens `events` on the context's target and connects them, so that every thread is covered exactly
// once. They run from then on, but the delivery ignores them until it starts. `events` must outlive
// `open_events`, and `command` is needed only if it is the target.
void attach(std::vector<EventSpec>& events, const Command* command, const DeliveryContext& context,
            Delivery& delivery, OpenEvents& open_events);

}  // namespace addrtop
