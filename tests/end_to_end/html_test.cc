// The HTML report, as a browser shows it.
#include <unistd.h>

#include "support/made_up_run.h"
#include "support/perf_data.h"
#include "support/report_rows.h"
#include "support/shop.h"

using namespace test;

namespace {

#define NEEDS_CHROMIUM() \
  SKIP_UNLESS(shell("command -v chromium").status == 0, "chromium is not installed")

// Opens the page, runs `script` after the page's own, and returns what that returned. Anything
// else on the console fails the test.
json ask_browser(std::string page, const std::string& script) {
  page.insert(page.rfind("</body>"), R"(<script>
      const all = (selector) => [...document.querySelectorAll(selector)];
      const texts = (selector) => all(selector).map((found) => found.textContent);
      const answer = JSON.stringify((() => {)" +
                                         script + R"(})());
      document.body.replaceChildren("ANSWER " + answer.replace(/[<>&\u00a0]/g,
          (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0")));
      </script>)");
  write_file("page.html", page);
  Arguments browser{"chromium",
                    "--headless",
                    "--disable-gpu",
                    "--disable-quic",
                    "--no-first-run",
                    "--disable-background-networking",
                    "--disable-component-update",
                    "--disable-sync",
                    "--user-data-dir=profile",
                    "--enable-logging=stderr",
                    "--dump-dom",
                    "page.html"};
  if (::geteuid() == 0) browser.emplace_back("--no-sandbox");
  const Finished shown = succeed(browser);
  CHECK_THAT(shown.err, !contains(":CONSOLE"));
  const std::string marker = "<body>ANSWER ";
  const std::size_t start = shown.out.find(marker);
  REQUIRE(start != std::string::npos);
  const std::string rest = shown.out.substr(start + marker.size());
  return json::parse(rest.substr(0, rest.find("</body>")));
}

std::string html_page() { return report_text({"--format", "html"}); }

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
      seen.verdicts = texts(".verdict");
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
  CHECK(seen["zoomed"] == json{"/nowhere/app", "/nowhere/caller", "all", "apple"});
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
        rows_of({{"90", "", "10"}, {"≥ 4", "≥ 8", "≥ 16"}, {"L1", "RAM"}, {}}));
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
