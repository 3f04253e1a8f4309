#pragma once

#include "sources/source_plan.h"

// Where the branches of --lead-up come from: Intel PT, or else the CPU's stack of branches.
namespace addrtop {

// Whether the request has a lead-up that comes from Intel PT, which needs the mmap path.
bool traces_lead_up(const SourceRequest& request, const HardwareSupport& hardware);

// Asks for the stack of branches, before the events have their fields. Throws if they have none.
void plan_stacked_lead_up(const SourceRequest& request, const HardwareSupport& hardware,
                          SourcePlan& plan);

// Puts the events, which have their fields, behind Intel PT. Throws if one group cannot hold them.
void plan_traced_lead_up(const HardwareSupport& hardware, SourcePlan& plan);

// Throws for an event that only writes a trace, and so would give no sample.
void refuse_bare_trace(const EventSpec& event, const HardwareSupport& hardware);

// Whether the event can give a stack of branches at all.
bool records_branches(const EventSpec& event);

}  // namespace addrtop
