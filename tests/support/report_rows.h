#pragma once

#include "support/addrtop.h"

namespace test {

// For the reports whose rows need not add up to the totals.
inline json any_report(const Arguments& flags) {
  return json::parse(succeed(addrtop_cli + Arguments{"report", "--format", "json"} + flags).out);
}

inline std::string report_text(const Arguments& flags = {}) {
  return succeed(Arguments{"env", "-u", "COLUMNS"} + addrtop_cli + Arguments{"report"} + flags).out;
}

// Each row as an array of these members.
inline json pick(const json& rows, const std::vector<std::string>& names) {
  json picked = json::array();
  for (const json& row : rows) {
    picked.push_back(json::array());
    for (const std::string& name : names) picked.back().push_back(row.at(name));
  }
  return picked;
}

// Where a literal of pairs would become an object.
inline json rows_of(const std::vector<std::vector<json>>& rows) { return rows; }

inline void check_refusal(const Arguments& flags, const std::string& cause) {
  const Finished refused = run(addrtop_cli + Arguments{"report"} + flags);
  CHECK(refused.status == 2);
  CHECK_THAT(refused.err, contains(cause) && contains("fix: "));
}

}  // namespace test
