// Types and members in every command and output. The analysis behind them has tests of its own.
#include <regex>

#include "support/report_rows.h"
#include "support/shop.h"

using namespace test;

namespace {

const std::string in_setters = "function == set_tier || function == set_price";
// One more price is written in a variable, whose page the loader may have touched.
const std::string on_orders = "(" + in_setters + ") && object == \"[anon]\"";

std::map<std::string, int> samples_by_member(const Arguments& flags) {
  std::map<std::string, int> counts;
  const json result = report(Arguments{"--by", "type,member"} + flags);
  for (const json& row : result["rows"]) {
    if (row["type"] == "shop::Order") counts[row["member"]] += row["samples"].get<int>();
  }
  return counts;
}

void check_orders(const Arguments& flags = {}) {
  auto counts = samples_by_member(flags);
  CHECK(counts[shop::tier] == 30);
  CHECK((counts[shop::price] == 10 || counts[shop::price] == 11));
  CHECK(counts.size() == 2);
}

bool has_line(const std::string& text, const std::string& pattern) {
  UNSCOPED_INFO(text);
  return std::regex_search(text, std::regex(pattern));
}

}  // namespace

TEST_CASE("faults have their members in a recording, in counts and in perf.data",
          "[members][arm64]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  const Arguments record = addrtop_cli + Arguments{"record", "--source", "faults", "--path", path};
  succeed(record + Arguments{"--", shop::program});
  check_orders();
  CHECK(pick(report({"--filter", on_orders, "--by", "object,field,member,untyped"})["rows"],
             {"object", "field", "member", "untyped"}) ==
        rows_of({{"[anon]", "[anon]", shop::tier, nullptr},
                 {"[anon]", "[anon]", shop::price, nullptr}}));
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  check_orders({"-i", "perf.data"});

  succeed(record + Arguments{"--by", "member", "--", shop::program});
  check_orders();

  succeed(record + Arguments{"--filter", "member == " + shop::tier, "--", shop::program});
  CHECK(report()["totals"]["kept"] == 30);
}

TEST_CASE("the faults that perf recorded have their members", "[members]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("command -v perf").status == 0, "perf is not installed");
  const ScratchFolder folder;
  succeed({"perf", "record", "-N", "-e", "page-faults", "-c", "1", "-d", "--", shop::program});
  check_orders({"-i", "perf.data"});
}

TEST_CASE("a watch names the access, and not the instruction after it", "[members][arm64]") {
  NEEDS_ROOT();
  SKIP_UNLESS(has_watchpoints(), "this host has no watchpoints");
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  Service orders({"orders"}, {}, shop::program);
  Recording recording({"--watch", "standing_order/8:w", "--path", path, "-p", orders.pid_text()});
  orders.work();
  recording.stop();
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  for (const char* file : {"addrtop.data", "perf.data"})
    CHECK(samples_by_member({"-i", file}) == std::map<std::string, int>{{shop::price, 1}});
}

TEST_CASE("trace shows members without a flag", "[members]") {
  NEEDS_ROOT();
  const Arguments live{"trace", "--source", "faults", "--filter", "type == shop::Order"};
  const std::string table = succeed(addrtop_cli + live + Arguments{"--", shop::program}).out;
  CHECK(has_line(table, R"(\[anon\] +shop::Order.customer.tier +set_tier)"));
  const std::string csv =
      succeed(addrtop_cli + live + Arguments{"--format", "csv", "--", shop::program}).out;
  CHECK(has_line(csv, ",type,member\n.*,shop::Order,shop::Order.customer.tier\n"));
}

TEST_CASE("the kernel counts by member", "[members][threads]") {
  NEEDS_ROOT();
  Service meter({"meter"}, {}, shop::program);
  const std::string frames =
      succeed(addrtop_cli + Arguments{"top", "--source", "timer", "-F", "5000", "--by", "member",
                                      "--format", "json", "--duration", "600ms", "-p",
                                      meter.pid_text()})
          .out;
  const json frame = json::parse(split(frames, '\n').at(0));
  CHECK(frame["counted_in_kernel"] == true);
  CHECK_THAT(frame["rows"].dump(), contains("Meter.sent") && contains("Meter.received"));
}

TEST_CASE("the default report names the members that share a line of the heap", "[members]") {
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.in_turns({made_up.on_tier(), made_up.on_tier(), made_up.on_price()}, 20).save();

  const std::string table = report_text();
  CHECK_THAT(table, contains(shop::tier + ", falsely shared with " + shop::price));
  CHECK(has_line(table, R"( 40 +\[heap\] shop::Order.customer.tier +set_tier)"));
  CHECK_THAT(table, !contains("--allocs"));
  CHECK(has_line(report_text({"--sharing"}), R"( 24 +\[heap\] shop::Order.price +false)"));

  const json result = report();
  CHECK(pick(result["rows"], {"object", "function", "hottest_type", "hottest_member"}) ==
        rows_of({{"[heap]", "set_tier", "shop::Order", shop::tier},
                 {"[heap]", "set_price", "shop::Order", shop::price}}));
  CHECK(result["rows"][0]["code"][0]["member"] == shop::tier);
  CHECK(pick(result["rows"][0]["members"], {"member", "samples"}) == rows_of({{shop::tier, 40}}));
  CHECK(pick(result["sharing"][0]["offsets"], {"field", "member"}) ==
        rows_of({{"[heap]", shop::tier}, {"[heap]", shop::price}}));
}

TEST_CASE("a row with several members lists them below it", "[members]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  for (const std::string job : {"once", "pairs"})
    succeed(addrtop_cli +
            Arguments{"record", "--source", "faults", "-o", job, "--", shop::program, job});
  const std::string member = R"(.* (shop::)?Order.(price|customer.tier)\b.*\n)";
  const std::string listed = R"(\[anon\] +set_both.*\n)" + member + member;
  CHECK(has_line(report_text({"-i", "pairs"}), listed));
  CHECK(has_line(report_text({"--diff", "once", "pairs"}), listed));
  CHECK(pick(report({"-i", "pairs"})["rows"][0]["members"], {"member", "samples", "share"}) ==
        rows_of({{shop::tier, 50, 0.5}, {shop::price, 50, 0.5}}));
}

TEST_CASE("on a narrow screen a member outlasts its mapping and its namespace", "[members]") {
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.tick(made_up.on_tier(), 5).save();
  const auto table_in = [](const std::string& columns) {
    return succeed({"env", "COLUMNS=" + columns, paths::addrtop, "report"}).out;
  };
  CHECK(has_line(table_in("86"), " 5  shop::Order.customer.tier +set_tier"));
  CHECK(has_line(table_in("60"), " 5  Order.customer.tier +set_tier"));
}

TEST_CASE("an access without an address has its member", "[members]") {
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.tick({.ip = made_up.on_tier().ip, .recovery = AT_REGISTER_OVERWRITTEN}, 5).save();
  CHECK(has_line(report_text(), " 5 +shop::Order.customer.tier +set_tier"));
  CHECK(pick(report()["rows"], {"object", "hottest_member"}) == rows_of({{nullptr, shop::tier}}));
}

TEST_CASE("a diff shows the members that changed", "[members]") {
  const ScratchFolder folder;
  for (const auto& [file, tiers] : {std::pair{"old.data", 100}, std::pair{"new.data", 10}}) {
    shop::Run made_up;
    made_up.tick(made_up.on_tier(), tiers).tick(made_up.on_price(), 50).save(file);
  }
  const Arguments diff{"--diff", "old.data", "new.data"};
  CHECK(has_line(report_text(diff), R"(-90.0 ms .*\[heap\] shop::Order.customer.tier +set_tier)"));
  const json hottest = any_report(diff)["rows"][0];
  CHECK(hottest["object"] == "[heap]");
  CHECK(hottest["most_changed_member"] == shop::tier);
  CHECK(pick(hottest["members"], {"old_samples", "new_samples"}) == rows_of({{100, 10}}));
  CHECK(any_report(diff + Arguments{"--by", "member"})["rows"][0]["member"] == shop::tier);
}

TEST_CASE("a binary without DWARF has offsets, and gets one hint", "[members]") {
  const ScratchFolder folder;
  shop::Run made_up(shop::program + "_without_dwarf");
  made_up.tick(made_up.on_tier(), 20).save();
  CHECK(pick(report({"--by", "type,member,untyped"})["rows"], {"type", "member", "untyped"}) ==
        rows_of({{nullptr, "+0x150", "no-dwarf"}}));
  for (const Arguments& flags : {Arguments{}, Arguments{"--by", "member"}}) {
    const Finished shown = succeed(addrtop_cli + Arguments{"report"} + flags);
    const std::string all = shown.out + shown.err;
    const std::string hint = "no debug information for";
    CHECK_THAT(all, contains(hint) && contains(flags.empty() ? "[heap] +0x150" : "+0x150"));
    CHECK(all.find(hint) == all.rfind(hint));
  }
}

TEST_CASE("a program with DWARF is not said to have none, for a static library in it",
          "[members]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("app.c",
             "#include <string.h>\nchar pages[1 << 20];\nint main() { memset(pages, 1, sizeof "
             "pages); }\n");
  succeed({"gcc", "-g", "-static", "-fno-builtin", "app.c", "-o", "app"});
  succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--", "./app"});
  CHECK_THAT(report({"--by", "member"})["warnings"].dump(),
             contains("app was built without -g") && !contains("no debug information"));
}

TEST_CASE("pprof has the labels type and member", "[members][export]") {
  SKIP_UNLESS(shell("command -v go").status == 0, "go is not installed");
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.tick(made_up.on_tier(), 30).tick(made_up.on_price(), 10).save();
  succeed(addrtop_cli + Arguments{"export", "--format", "pprof", "-o", "out"});
  const std::string tags =
      succeed({"go", "tool", "pprof", "-tags", "-sample_index=samples", "out"}).out;
  CHECK(has_line(tags, R"(member: .*\n +30\b.*: shop::Order.customer.tier\n +10\b.*Order.price)"));
  CHECK(has_line(tags, R"(type: .*\n +40\b.*: shop::Order\n)"));
  CHECK(has_line(tags, R"(object: .*\n +40\b.*: \[heap\])"));
}
