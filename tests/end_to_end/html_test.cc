// The HTML report, as a browser shows it.
#include "support/browser.h"
#include "support/made_up_run.h"
#include "support/perf_data.h"
#include "support/report_rows.h"
#include "support/shop.h"

using namespace test;

namespace {

std::string html_page() { return report_text({"--format", "html"}); }

// Of 400 samples, 299 are on "wide", one has 130 callers, and 100 have data in a caller's place.
std::string page_with_chains() {
  MadeUpRun made_up;
  for (const auto& [start, name] :
       {std::pair{0x400000U, "/nowhere/app"}, {0x500000U, "/nowhere/caller"}, {0x600000U, "/deep"}})
    made_up.event(
        {.pid = 100, .start = start, .length = 0x1000, .protection = PROT_EXEC, .name = name});
  made_up.info.host.arch = "x86_64";
  made_up.info.extra.stored_chains = addrtop::StoredChains::unchecked;
  made_up.mapping(100, 0x10000, 0x1000, "wide").mapping(100, 0x20000, 0x1000, "[anon]");
  const Tick stray{.addr = 0x20000, .ip = 0x400010, .callers = {0x20010}};
  Tick other_stray = stray;
  other_stray.tid = 101;
  other_stray.cpu = 1;
  other_stray.addr += 8;
  made_up.tick({.addr = 0x10000, .ip = 0x400010, .callers = {0x500010}}, 299)
      .tick({.ip = 0x400010, .callers = std::vector<u64>(130, 0x600010)})
      .in_turns({stray, other_stray}, 50)
      .save();
  return html_page();
}

}  // namespace

TEST_CASE("the page of a diff shows its changes, and hostile names stay text", "[diff][html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  const std::string hostile = "<img src=x onerror=console.error(1)>&amp;";
  MadeUpRun before;
  before.info.target = hostile;
  before.mapping(100, 0x1000, 0x1000, "fixed").mapping(100, 0x2000, 0x1000, "steady");
  before.tick({.addr = 0x1000}, 900).tick({.addr = 0x2000}, 100).save("old");
  MadeUpRun after;
  after.mapping(100, 0x1000, 0x1000, "fixed").mapping(100, 0x2000, 0x1000, "steady");
  after.mapping(100, 0x3000, 0x1000, hostile).tick({.addr = 0x3000}, 450);
  after.tick({.addr = 0x1000}, 90).tick({.addr = 0x2000}, 95).save(hostile);
  std::string page = report_text({"--diff", "old", hostile, "--format", "html", "--by", "object"});
  // The page forbids all scripts, and so would the test's.
  const std::string policy = "default-src 'none';";
  REQUIRE_THAT(page, contains(policy) && !contains("<script"));
  page.insert(page.find(policy) + policy.size(), " script-src 'unsafe-inline';");
  const json shown = ask_browser(page, R"(
      const widths = (row) => [...row.querySelectorAll("i")].map((bar) => bar.offsetWidth);
      const [old, now] = widths(all("tbody tr")[0]);
      return [texts("h2"), texts(".diff-significant .diff-name"), texts("details .diff-noise .diff-name"),
              texts("tbody td:first-child"), all("img").length, Math.round(old / now)];)");
  CHECK(shown == json{{"Before", "After", "Colder", "Hotter"},
                      json::array({"fixed", hostile}),
                      {"steady"},
                      {"-810 ms", "~ -5.00 ms", "+450 ms"},
                      0,
                      10});
}

TEST_CASE("the page sorts, opens rows and zooms, and hostile names stay text", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  const std::string hostile = "</script><img src=x onerror=console.error(1)><!--<script>{{data}}";
  MadeUpRun made_up;
  made_up.info.target = made_up.info.host.name = hostile;
  made_up.mapping(100, 0x400000, 0x1000, "/nowhere/app")
      .mapping(100, 0x500000, 0x1000, "/nowhere/caller")
      .mapping(100, 0x10000, 0x1000, "zebra")
      .mapping(100, 0x7f00'0000'0000, 0x1000, "apple")
      .mapping(100, 0x30000, 0x1000, hostile + "\xff\x1b")
      .event({.kind = ProcessEvent::Kind::rename, .pid = 100, .tid = 100, .name = "<b>x</b>"})
      .tick({.addr = 0x10000, .ip = 0x400010, .callers = {0x500010}}, 100)
      .tick({.addr = 0x7f00'0000'0000, .ip = 0x400020, .callers = {0x500010}}, 9)
      .in_turns({{.addr = 0x30000, .ip = 0x400030, .callers = {0x1234}},
                 {.tid = 101, .addr = 0x30008, .ip = 0x400030, .callers = {0x1234}}},
                10)
      .save();
  const json seen = ask_browser(html_page(), R"js(
      const objects = () => texts("#ranking tbody tr td:nth-child(3)");
      const sorted = (index) => (all("#ranking th")[index].click(), objects());
      const seen = {first: objects(), by_name: sorted(2), by_samples: sorted(1)};
      seen.reversed = sorted(1);
      all("#ranking tbody tr")[0].click();
      seen.code = texts("#ranking .detail td.name");
      seen.frames = texts(".flames div");
      all(".flames div").find((frame) => frame.textContent === "apple").click();
      seen.zoomed = texts(".flames div");
      seen.bands = all(".band canvas").length;
      seen.verdicts = texts("#sharing .verdict");
      seen.injected = all("img, td b, main script").length;
      seen.requests = performance.getEntriesByType("resource").length;
      return seen;)js");
  const std::string shown = hostile + "\ufffd\\u001b";
  CHECK(seen["first"] == json{"zebra", shown, "apple"});
  CHECK(seen["by_name"] == json{shown, "apple", "zebra"});
  CHECK(seen["by_samples"] == json{"zebra", shown, "apple"});
  CHECK(seen["reversed"] == json{"apple", shown, "zebra"});
  CHECK(seen["code"].back() == "app+0x20");
  CHECK(seen["frames"] == json{"all", "/nowhere/caller", "/nowhere/app", "zebra", "apple",
                               "[broken chain]", "/nowhere/app", shown});
  CHECK(seen["zoomed"] == json{"all", "/nowhere/caller", "/nowhere/app", "apple"});
  CHECK(seen["verdicts"] == json{"false sharing"});
  CHECK(json{seen["bands"], seen["injected"], seen["requests"]} == json{3, 0, 0});
}

TEST_CASE("the page has the latencies of each level", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  PerfData data;
  for (u64 i = 1; i <= 100; ++i) {
    data.sample({.time = i,
                 .addr = 0x1000,
                 .weight = i <= 90 ? 5U : 20U,
                 .data_src = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) |
                             (i <= 90 ? PERF_MEM_S(LVL, L1) : PERF_MEM_S(LVL, LOC_RAM))});
  }
  write_file("addrtop.data", data.file());
  CHECK(ask_browser(html_page(), R"(return [texts(".histogram span"), texts(".ticks span"),
                                            texts("#latency td.code"), texts(".flames")];)") ==
        rows_of({{"90", "", "10"}, {"≥ 4", "≥ 8", "≥ 16"}, {"L1", "RAM", "all"}, {}}));
}

TEST_CASE("the page of an empty recording says why it is empty", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  MadeUpRun().save();
  CHECK_THAT(ask_browser(html_page(), R"(return texts("header")[0];)").get<std::string>(),
             contains("no samples"));
}

TEST_CASE("the page stays under 5 MB, and says what it left out", "[html]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  constexpr u64 mappings = 3000;
  const auto start_of = [](u64 mapping) { return (1 + mapping % mappings) << 20; };
  // Each of these bytes takes six in the page.
  for (u64 i = 0; i < mappings; ++i)
    made_up.mapping(100, start_of(i), 1 << 20, std::to_string(i) + std::string(900, '\x01'));
  for (u64 i = 0; i < 60'000; ++i) {
    made_up.tick({.addr = start_of(i) + i * 8,
                  .ip = start_of(i * 7 / 5),
                  .callers = {start_of(i * i) + 1, start_of(i / 3) + 1}});
  }
  made_up.save();
  const std::string page = html_page();
  CHECK(page.size() < 5'000'000);
  for (const char* omission : {"The ranking has the first", "The flame graph omits its",
                               "The heat map omits", "long names and lists are shortened"}) {
    CAPTURE(omission);
    CHECK(page.find(omission) != std::string::npos);
  }
}

TEST_CASE("the page names the members of the heap", "[html][members]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  shop::Run made_up;
  Tick on_tier = made_up.on_tier();
  on_tier.callers = {0x1234};
  made_up.in_turns({on_tier, on_tier, made_up.on_price()}, 20).save();
  const json seen = ask_browser(html_page(), R"js(
      return {objects: texts("#ranking tbody tr td:nth-child(3)"),
              members: texts("#ranking tbody tr td:nth-child(4)"),
              bytes: texts(".bytes i"), frames: texts(".flames div")};)js");
  CHECK(seen["objects"] == json::array({"[heap]", "[heap]"}));
  CHECK(seen["members"] == json::array({shop::tier, shop::price}));
  CHECK(seen["bytes"] == json::array({"tier", "price"}));
  CHECK_THAT(seen["frames"].dump(), contains(shop::tier));
}

TEST_CASE("the flame graph shows its wide frames, and stays in view when zoomed", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  Browser browser(page_with_chains());
  const std::string graph_height = R"(return all(".flames")[0].offsetHeight;)";
  const std::string reset_and_root_in_view =
      R"(return isInView(all(".reset")[0]) && isInView(named(".flames div", "all"));)";
  const json first_height = browser.ask(graph_height);
  CHECK(first_height <= 100);

  browser.click(R"(named("button", "deeper levels"))");
  CHECK(browser.ask(graph_height) > 2600);
  browser.click(R"(all(".flames div").find((frame) => frame.offsetTop > 2000))");
  CHECK(browser.ask(reset_and_root_in_view) == true);
  CHECK(browser.ask(R"(return isInView(document.activeElement) &&
                              isInView(named(".flames div", "more callers"));)") == true);
  CHECK(browser.ask(R"(return texts(".flames div").includes("wide");)") == false);

  browser.press("Escape");
  CHECK(browser.ask(graph_height) == first_height);
  CHECK(browser.ask(reset_and_root_in_view) == true);
  browser.click(R"(named(".flames div", "wide"))");
  CHECK(browser.ask(R"(return texts(".flames div").includes("[broken chain]");)") == false);
  browser.click(R"(all(".reset")[0])");

  // A walk of frame pointers that strays into data gives no caller.
  CHECK(browser.ask(R"(return all(".flames div").filter((frame) => frame.offsetTop === 20)
                           .map((frame) => frame.textContent).filter(Boolean);)") ==
        json::array({"caller+0xf", "[broken chain]"}));
  CHECK_THAT(browser.ask(R"(return texts("#flame-graph .note")[0];)").get<std::string>(),
             contains("25.0% is under [broken chain]"));

  browser.click(R"(named(".flames div", "wide"))");
  browser.point_at(R"(named(".flames div", "all"))");
  CHECK(browser.ask("return tip();") == "all\n100.0% of CPU time, 400 samples");
  browser.ask("scrollTo(0, 0);");
  CHECK_THAT(browser.ask("return tip();").dump(), !contains("400 samples"));
}

TEST_CASE("the keyboard reaches and reads each chart, and opens rows", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  Browser browser(page_with_chains());
  const auto tab_to = [&](const std::string& selector) {
    const std::string is_there = "return document.activeElement.matches('" + selector + "');";
    for (int stops = 0; browser.ask(is_there) == false; ++stops) {
      REQUIRE(stops < 100);
      browser.press("Tab");
    }
  };
  const auto tip = [&] { return browser.ask("return tip() ?? '';").get<std::string>(); };

  tab_to(".band .cells");
  const std::string first_cell = tip();
  CHECK_THAT(first_cell, contains("Address: 0x10000"));
  browser.press("ArrowRight");
  CHECK_THAT(tip(), contains("Address: 0x10000") && !contains(first_cell));
  browser.press("Enter");
  CHECK(browser.ask("return getSelection().toString();") == "0x10000");

  tab_to(".bytes i");
  CHECK_THAT(tip(), contains("Offset: 0\nThreads: 100"));
  browser.press("ArrowRight");
  CHECK_THAT(tip(), contains("Offset: 8\nThreads: 101"));

  tab_to("#ranking tr.opens");
  browser.press(" ");
  CHECK(browser.ask(R"(return [all("#ranking .detail").length, tip()];)") ==
        json::array({1, nullptr}));

  tab_to(".flames div");
  CHECK_THAT(tip(), contains("all\n"));
  browser.press("ArrowDown");
  CHECK_THAT(tip(), contains("caller+0xf\n"));
  browser.press("ArrowRight");
  CHECK_THAT(tip(), contains("[broken chain]\n25.0%"));
  browser.press("Enter");
  CHECK(browser.ask(R"(return texts(".flames div").includes("wide");)") == false);
}

TEST_CASE("a narrow window has the advice, the heat map and the source lines", "[html][advice]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.in_turns({made_up.on_tier(), made_up.on_tier(), made_up.on_price()}, 20).save();
  Browser browser(html_page(), 380, 700);
  const json seen = browser.ask(R"js(
      const source = named("#ranking td", "shop.cc:");
      source.scrollIntoView({block: "center", inline: "start"});
      return {first: all("section")[0].id, advice: texts(".advice > *"),
              map: all(".band canvas")[0].clientWidth,
              source: isInView(source) && source.scrollWidth <= source.clientWidth,
              overflowing: all("html, #advice, #heat-map, #ranking, #sharing")
                  .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.id),
              notes: texts("section > .note").join()};)js");
  CHECK(seen["first"] == "advice");
  CHECK_THAT(seen["advice"].dump(), contains(R"("100.0%","pad",)") && contains("alignas(64)"));
  CHECK(seen["map"] > 300);
  CHECK(seen["source"] == true);
  CHECK(seen["overflowing"] == json::array());
  CHECK_THAT(seen["notes"].get<std::string>(),
             contains("A meeting is") && contains("“few” means") && contains("“spread” means"));
}

TEST_CASE("an open row accounts for all its samples, and stays open in a sort", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.mapping(100, 0x10000, 0x1000, "file.c:1907")
      .mapping(100, 0x20000, 0x1000, "file.c:289")
      .mapping(100, 0x30000, 0x1000, "app+0x1a0")
      .mapping(100, 0x40000, 0x1000, "app+0xff");
  for (u64 i = 0; i < 20; ++i) made_up.tick({.addr = 0x10000, .ip = 0x401000 + i}, 10);
  made_up.in_turns({{.addr = 0x20000}, {.addr = 0x30000}, {.addr = 0x40000}}, 1).save();
  Browser browser(html_page());
  browser.click(R"(named("#ranking td", "1907"))");
  browser.click(R"(named("#ranking th", "Object"))");
  const json seen = browser.ask(R"js(
      return {objects: texts("#ranking tr.opens td:nth-child(3)"),
              open: all("#ranking .detail")[0].previousSibling.cells[2].textContent,
              headings: [texts("#ranking th")[0], texts("#ranking .detail th")[0]],
              samples: texts("#ranking .detail td.number"), rest: texts("#ranking .rest")};)js");
  CHECK(seen["objects"] == json{"app+0xff", "app+0x1a0", "file.c:289", "file.c:1907"});
  CHECK(seen["open"] == "file.c:1907");
  CHECK(seen["headings"] == json::array({"Share of CPU time", "Share of the row"}));
  CHECK(seen["samples"] == json{"10", "10", "10", "10", "10"});
  CHECK(seen["rest"] == json::array({"and 150 more samples on other instructions"}));
}

TEST_CASE("a search finds a row by the names behind it, or says that it found none", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  shop::Run made_up;
  made_up.in_turns({made_up.on_tier(), made_up.on_tier(), made_up.on_price()}, 20);
  for (u64 i = 1; i <= 20; ++i) {
    made_up.mapping(100, i << 20, 0x1000, "other" + std::to_string(i));
    made_up.tick({.addr = i << 20});
  }
  made_up.save();
  Browser browser(html_page());
  browser.click(R"(all("#ranking input")[0])");
  const auto search = [&](const std::string& text) {
    browser.type(text);
    return browser.ask(
        R"js(return texts("#ranking tr.opens, #ranking .no-match:not([hidden])");)js");
  };
  const auto finds_only = [&](const std::string& text, const std::string& part) {
    const json found = search(text);
    CAPTURE(text, found);
    REQUIRE(found.size() == 1);
    CHECK_THAT(found[0].get<std::string>(), contains(part));
  };
  finds_only("set_price ", shop::price);
  finds_only("TIER heap", "set_tier");
  finds_only(report()["rows"][1]["hottest_location"], "set_price");
  finds_only("nowhere", "None of the 22 rows has “nowhere”");
}

TEST_CASE("the heat map tells its bands apart, and labels its figures", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.mapping(100, 0x10000, 0x1000, "[anon]")
      .mapping(100, 0x7f00'0000'0000, 0x1000, "[anon]")
      .mapping(200, 0x10000, 0x1000, "[anon]")
      .in_turns({{.addr = 0x10000}, {.addr = 0x7f00'0000'0040}, {.pid = 200, .addr = 0x10000}, {}},
                50)
      .save();
  Browser browser(html_page());
  CHECK(browser.ask(R"(return texts(".band .label p:first-child span");)") ==
        json{"[anon]", "pid 100", "0x10000", "25.0% of CPU time", "[anon]", "pid 100",
             "0x7f0000000040", "25.0% of CPU time", "[anon]", "pid 200", "25.0% of CPU time"});
  browser.click(R"(all(".band canvas")[1])");
  CHECK_THAT(browser.ask("return tip();").get<std::string>(),
             contains("Mapping: [anon] in pid 100\nAddress: 0x7f0000000040, for 64 B\nWhen: ") &&
                 contains("\nCPU time: "));
  CHECK(browser.ask("return getSelection().toString();") == "0x7f0000000040");
}

TEST_CASE("the levels add up to the histogram, and each share names its measure", "[html]") {
  NEEDS_CHROMIUM();
  NEEDS_CAPTURES();
  const ScratchFolder folder;
  Browser browser(report_text({"-i", capture("pebs-mem-broadwell.perf.data"), "--format", "html"}));
  const json seen = browser.ask(R"js(
      return {headings: texts("#latency th"), overall: texts("#latency tfoot td"),
              bars: texts(".histogram span").reduce((sum, text) => sum + Number(text), 0),
              note: texts("#latency .note")[0], ranked_by: texts("#ranking th")[0],
              band: named(".band", "[heap]").textContent};)js");
  CHECK(seen["headings"] == json{"Level", "Share of latency", "Samples", "With a latency",
                                 "Total cycles", "p50 cycles", "p99 cycles", "Max cycles"});
  CHECK(seen["overall"] == json{"all", "100.0%", "2,437", "1,178", "63,608", "46", "136", "257"});
  CHECK(seen["bars"] == 1178);
  CHECK_THAT(seen["note"].get<std::string>(), contains("1,259 came without a latency"));
  CHECK(seen["ranked_by"] == "Share of latency");
  CHECK_THAT(seen["band"].get<std::string>(), contains("% of events"));

  browser.ask(R"(all(".histogram > div").find((bar) => bar.tabIndex === 0).focus();)");
  browser.press("ArrowRight");
  CHECK_THAT(browser.ask("return tip();").get<std::string>(),
             contains("Latency: 64 to 128 cycles\nSamples: 249"));
}

TEST_CASE("the title has the program, the host and the date", "[html]") {
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.info.target = "sh -c cd /srv\n  exec ./server";
  made_up.info.host.name = "db7";
  made_up.info.start_time = 0;
  made_up.info.start_wall_time = u64{1'700'000'000} * 1'000'000'000;
  made_up.event({.kind = ProcessEvent::Kind::rename, .pid = 100, .tid = 100, .name = "sh"})
      .tick({})
      .event({.kind = ProcessEvent::Kind::exec, .pid = 100, .tid = 100, .name = "server"})
      .tick({}, 300)
      .save();
  const json seen = ask_browser(html_page(), R"(return [document.title, texts("header p")[0]];)");
  CHECK(seen[0] == "addrtop: server on db7, 2023-11-14 22:13 UTC");
  CHECK_THAT(seen[1].get<std::string>(), contains("target sh -c cd /srv exec ./server"));
}
