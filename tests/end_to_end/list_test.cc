#include "support/addrtop.h"

using namespace test;

TEST_CASE("list shows sources and events in every format") {
  const std::string table = succeed(addrtop_cli + Arguments{"list"}).out;
  for (const char* name : {"pebs", "page-faults", "cycles", "LLC-load-misses"}) {
    CHECK_THAT(table, contains(name));
  }
  const json all = json::parse(succeed(addrtop_cli + Arguments{"list", "--format", "json"}).out);
  CHECK(parse_table(succeed(addrtop_cli + Arguments{"list", "--format", "csv"}).out, ',').size() ==
        all.size());
}

TEST_CASE("list keeps what matches its word") {
  const json found =
      json::parse(succeed(addrtop_cli + Arguments{"list", "MINOR-faults", "--format", "json"}).out);
  REQUIRE(found.size() == 1);
  CHECK(found[0]["kind"] == "software");
  CHECK(found[0]["available"] == true);

  const Finished none = succeed(addrtop_cli + Arguments{"list", "no-such-thing"});
  CHECK(none.out.empty());
  CHECK_THAT(none.err, contains("no source or event matches"));
}

#ifdef __x86_64__
TEST_CASE("list shows libpfm4's events for the CPU") {
  const Arguments on_skylake{"env", "LIBPFM_FORCE_PMU=skx"};
  CHECK_THAT(succeed(on_skylake + addrtop_cli + Arguments{"list", "load_latency"}).out,
             contains("MEM_TRANS_RETIRED:LOAD_LATENCY"));
}
#endif
