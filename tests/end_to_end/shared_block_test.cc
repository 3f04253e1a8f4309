// Not for the guests: an emulator takes interrupts only at jumps, where the timer finds no address.
#include "support/report_rows.h"

using namespace test;

TEST_CASE("a member is seen to be falsely shared with the count of its make_shared block",
          "[known-types][sharing][statistical]") {
  NEEDS_ROOT();
  NEEDS_TWO_CPUS();
  const ScratchFolder folder;
  const std::string compiler = GENERATE("gcc", "clang");
  INFO(compiler);
  succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-F", "4001", "--",
                                  paths::workloads_folder + ("/types/meter-" + compiler)});

  const json rows = any_report({"--sharing"})["rows"];
  REQUIRE(pick(rows, {"verdict"}) == rows_of({json::array({"false"})}));
  CHECK(pick(rows[0]["offsets"], {"type", "member"}) ==
        rows_of({{"std::shared_ptr<Meter>", "std::shared_ptr<Meter>.use_count"},
                 {"Meter", "Meter.sent"}}));
  CHECK_THAT(split(report_text(), '\n').at(0), contains("Meter.sent") &&
                                                   contains(", falsely shared with ") &&
                                                   contains("std::shared_ptr<Meter>.use_count"));
}
