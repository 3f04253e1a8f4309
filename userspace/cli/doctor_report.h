#pragma once

#include "doctor/selftest.h"
#include "views/json_writer.h"

namespace addrtop::cli {

// `works` names the member that says so.
void add_finding(MemberWriter& out, const Finding& finding, std::string_view works);
void add_findings(JsonWriter& json, std::string_view key, const std::vector<Finding>& findings,
                  std::string_view works = "available");
void add_checkup(JsonWriter& json, const Checkup& checkup);

// Writes all that it takes to judge a self-test on a host that one has no access to.
void write_selftest_report(const std::string& path, const Checkup& checkup,
                           const std::vector<Trial>& trials);

}  // namespace addrtop::cli
