#pragma once

#include "analysis/layout/layout_report.h"
#include "views/advice.h"

// What a report says of a type's layout. None of it is escaped yet.
namespace addrtop {

std::string_view name_of(layout::Proposal::Kind kind);
// The unused bytes after a field.
u64 hole_after(const layout::Record& record, std::size_t field);
// As in "Order (orders.h:12): 200 bytes, 12 of them unused".
std::string describe_layout(const TypeLayout& type);
// What the proposal changes, and the lines touched before and after.
std::string describe_proposal(const TypeLayout& type, const layout::Proposal& proposal);
// The declarations to paste, a line each.
std::vector<std::string> source_of(const layout::Proposal& proposal);
// Why there is no proposal, or why one may gain little; empty if there is nothing to say.
std::string describe_prospects(const TypeLayout& type, const Report& report);
std::string explain_lack_of_layouts(const LayoutReport& layouts);

// The command that draws a type, in a sentence.
std::string point_to_layout(std::string_view type);

// Adds `reorder` and `split`. The advice `pad` comes from the shared lines.
void advise_on_layouts(const Report& report, std::vector<Advice>& advice);

}  // namespace addrtop
