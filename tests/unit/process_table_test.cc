#include "model/process_table.h"

#include "support/catch.h"

using namespace addrtop;

TEST_CASE("a table can drop the names that it no longer uses") {
  using Kind = ProcessEvent::Kind;
  NamePool names;
  ProcessTable table(names);
  for (int round = 0; round <= 500; ++round) {
    const std::string suffix = std::to_string(round);
    table.apply({.kind = Kind::exec, .pid = 1, .tid = 1, .name = "job-" + suffix});
    table.apply({.pid = 1, .start = 4096, .length = 4096, .name = "/bin/" + suffix});
  }
  table.apply({.kind = Kind::fork, .pid = 2, .tid = 2, .parent_pid = 1, .parent_tid = 1});
  REQUIRE(table.forget_unused_names(0));

  CHECK(names.size() == 3);
  Sample sample{};
  sample.flags = AT_HAS_PID | AT_HAS_TID | AT_HAS_ADDR;
  sample.pid = sample.tid = GENERATE(1U, 2U);
  sample.addr = 5000;
  CHECK(names.text(table.mapping_name(sample).value()) == "/bin/500");
  CHECK(names.text(table.thread_name(sample).value()) == "job-500");
  sample.addr = ~u64{0};
  CHECK(names.text(table.mapping_name(sample).value()) == "[kernel]");
}
