#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>

#include "support/catch.h"
#include "support/paths.h"
#include "support/process.h"

// Runs the built program as a user would.
namespace test {

using nlohmann::json;
using Row = std::map<std::string, std::string>;

inline const Arguments addrtop_cli{paths::addrtop};
inline const Arguments workload{paths::workload};

inline std::string capture(const std::string& name) {
  return paths::captures_folder + std::string("/") + name;
}

// Fails the test unless the status is 0.
Finished succeed(const Arguments& arguments);

// All rows, as JSON. Also checks that the totals add up.
json report(const Arguments& flags = {});
// The lines of `trace --format csv`.
std::vector<Row> trace(const std::string& fields, const Arguments& flags = {"-i", "addrtop.data"});

// With a header line. Cells may be quoted.
std::vector<Row> parse_table(const std::string& text, char separator);

// A part of the name of the function in which read() enters the kernel. From glibc 2.41 on that is
// a private one, and Debian strips its name.
std::string caller_of_read();

// Decimal, or hex after 0x.
std::uint64_t number(const std::string& text);
std::string hex(std::uint64_t value);

// Starts `record` and returns once it is sampling.
class Recording : public Process {
 public:
  explicit Recording(const Arguments& flags) : Process(addrtop_cli + Arguments{"record"} + flags) {
    wait_for(", path ");
  }
  // Ends it as Ctrl-C would.
  Finished stop();
};

}  // namespace test
