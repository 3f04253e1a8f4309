#pragma once

#include <string>
#include <vector>

#include "filter/filter.h"
#include "sources/source_plan.h"
#include "support/catch.h"

// The files that other people's machines have in /sys and /proc, and plans for them.
namespace test {

// Lines of "PATH TEXT". A path that starts with no slash is below the PMUs' folder.
using Machine = std::vector<std::string>;

Machine westmere();
Machine ivy_bridge();
Machine broadwell();
Machine skylake();
Machine sapphire_rapids();
Machine alder_lake();
Machine zen(int generation);
Machine neoverse();
Machine virtual_machine();

// A later line replaces an earlier one with the same path.
addrtop::HardwareSupport probe(const Machine& machine);
void write_machine(const Machine& machine);

// As the command line would plan it; the threshold is that of `request`.
addrtop::SourcePlan plan(const Machine& machine, const addrtop::SourceRequest& request = {},
                         const std::string& filter = "");

addrtop::SourceRequest with_events(const std::string& list);
addrtop::SourceRequest with_threshold(addrtop::u64 cycles);

// "usage: CAUSE; FIX" or "failure: CAUSE; FIX"; empty if `action` throws nothing.
template <class Action>
std::string refusal(const Action& action) {
  try {
    action();
    return {};
  } catch (const addrtop::Error& error) {
    const bool is_usage = error.kind() == addrtop::Error::Kind::usage;
    return (is_usage ? "usage: " : "failure: ") + std::string(error.what()) + "; " + error.fix();
  }
}

}  // namespace test

#define CHECK_REFUSED(expression, text) \
  CHECK_THAT(test::refusal([&] { static_cast<void>(expression); }), test::contains(text))
