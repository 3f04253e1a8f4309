// Reports on perf.data files that the tests write themselves.
#include <filesystem>

#include "support/addrtop.h"
#include "support/perf_data.h"

using namespace test;

namespace {

constexpr std::uint64_t kernel_address = 0xffff'8880'0000'1000;

void save(const PerfData& data) { write_file("addrtop.data", data.file()); }

json columns(const json& rows, const std::vector<std::string>& names) {
  json picked = json::array();
  for (const json& row : rows) {
    picked.push_back(json::array());
    for (const std::string& name : names) picked.back().push_back(row.at(name));
  }
  return picked;
}

PerfData many_samples(std::uint32_t attr_size = PERF_ATTR_SIZE_VER7) {
  PerfData data(attr_size);
  for (std::uint64_t i = 1; i <= 5000; ++i) {
    Access access{.time = i, .addr = i * 8, .weight = i};
    if (i % 7 == 0) access.chain = {PERF_CONTEXT_KERNEL, kernel_address, PERF_CONTEXT_USER, i};
    data.sample(access);
  }
  return data;
}

void check_many_samples(const std::vector<Row>& rows) {
  REQUIRE(rows.size() == 5000);
  for (std::uint64_t i = 1; i <= rows.size(); ++i) {
    const Row expected{{"addr", hex(i * 8)},
                       {"latency", std::to_string(i)},
                       {"callchain", i % 7 == 0 ? hex(kernel_address) + " " + hex(i) : ""}};
    if (rows[i - 1] != expected) REQUIRE(json(rows[i - 1]) == json(expected));
  }
}

}  // namespace

TEST_CASE("perf.data reads alike in every mode, compression and attr size") {
  const ScratchFolder folder;
  const auto attr_size = GENERATE(64U, 128U, 256U);
  const auto compression = GENERATE(0U, 81U, 83U);
  CAPTURE(attr_size, compression);
  PerfData data = many_samples(attr_size);
  if (compression != 0) data.compress(compression, 1001);
  for (const std::string& bytes : {data.file(), data.pipe()}) {
    write_file("addrtop.data", bytes);
    check_many_samples(trace("addr,latency,callchain"));
    const Finished piped =
        succeed({"sh", "-c",
                 "cat addrtop.data | $0 trace -i - --format csv --fields addr,latency,callchain",
                 paths::addrtop});
    check_many_samples(parse_table(piped.out, ','));
  }
}

TEST_CASE("a replay loses nothing through the smallest ring, and can repeat", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("in", many_samples().lost(3).pipe());
  succeed(addrtop_cli + Arguments{"record", "--replay", "in", "--ring-size", "1"});
  check_many_samples(trace("addr,latency,callchain"));
  succeed(addrtop_cli + Arguments{"record", "--replay", "in", "--repeat", "20", "--min-latency",
                                  "1001", "--io", "epoll"});
  CHECK(report()["totals"] ==
        json{{"seen", 100'060}, {"filtered", 20'000}, {"kept", 80'000}, {"lost", 60}});
  // A later filter moves samples on from there.
  CHECK(report({"--filter", "latency > 4000"})["totals"] ==
        json{{"seen", 100'060}, {"filtered", 80'000}, {"kept", 20'000}, {"lost", 60}});
}

TEST_CASE("a perf.data that was cut short is read as far as it goes") {
  const ScratchFolder folder;
  const PerfData data = PerfData().sample({.time = 1}).sample({.time = 2}).sample({.time = 3});
  for (const std::string& bytes : {data.file(), data.pipe()}) {
    write_file("addrtop.data", bytes.substr(0, bytes.size() - 5));
    const json result = report();
    CHECK(json{result["totals"]["kept"], result["complete"]} == json{2, false});
    CHECK_THAT(succeed(addrtop_cli + Arguments{"report"}).err, contains("cut short"));
  }
}

TEST_CASE("perf's losses count once, and what its BPF filter dropped is filtered") {
  const ScratchFolder folder;
  save(PerfData()
           .sample({.time = 1})
           .lost(40)
           .lost_samples(5, 2)
           .lost_samples(0, 40)
           .lost_samples(0, 9, 1 << 15));
  CHECK(report()["totals"] == json{{"seen", 52}, {"filtered", 9}, {"kept", 1}, {"lost", 42}});
}

TEST_CASE("address rows are per process, apart from the kernel's") {
  const ScratchFolder folder;
  PerfData data;
  for (const std::uint32_t pid : {1U, 1U, 2U}) {
    data.sample({.pid = pid, .addr = 0x5010}).sample({.pid = pid, .addr = kernel_address + 63});
  }
  save(data.sample({.pid = 2, .addr = kernel_address + 64}).sample({.pid = 2}));
  CHECK(
      columns(report({"--by", "page"})["rows"], {"pid", "page", "samples"}) ==
      json{{nullptr, hex(kernel_address), 4}, {1, "0x5000", 2}, {2, nullptr, 1}, {2, "0x5000", 1}});
  CHECK(report({"--by", "line"})["rows"][0]["line"] == hex(kernel_address));
  CHECK(report({"--by", "line"})["rows"][0]["samples"] == 3);
  CHECK(report({"--by", "bucket", "--bucket", "16K"})["rows"][1]["bucket"] == "0x4000");
}

TEST_CASE("shares and ranking weigh each sample by its period") {
  const ScratchFolder folder;
  PerfData data;
  for (int i = 0; i < 3; ++i) data.sample({.cpu = 0, .weight = 100, .period = 10});
  save(data.sample({.cpu = 1, .weight = 5, .period = 90}));
  CHECK(columns(report({"--by", "cpu"})["rows"], {"cpu", "samples", "share"}) ==
        json{{1, 1, 0.75}, {0, 3, 0.25}});
  CHECK(columns(report({"--by", "cpu", "--sort", "latency"})["rows"], {"cpu", "latency_sum"}) ==
        json{{0, 300}, {1, 5}});
  CHECK(json::parse(succeed(addrtop_cli +
                            Arguments{"report", "--by", "cpu", "--top", "1", "--format", "json"})
                        .out)["rows"]
            .size() == 1);
  CHECK(report({"-i", "addrtop.data", "addrtop.data", "--by", "cpu"})["rows"][1]["samples"] == 6);
}

TEST_CASE("the table has bars, a histogram and levels, and needs no privileges") {
  const ScratchFolder folder;
  PerfData data;
  for (std::uint64_t i = 1; i <= 100; ++i) {
    data.sample({.addr = i <= 80 ? 0x1000U : 0x2000U,
                 .weight = i == 100 ? 9000U : 7U,
                 .data_src = PERF_MEM_S(OP, LOAD) | PERF_MEM_S(LVL, HIT) |
                             (i == 100 ? PERF_MEM_S(LVL, LOC_RAM) : PERF_MEM_S(LVL, L1))});
  }
  save(data);
  const Finished shown = run(Arguments{paths::addrtop, "report", "--by", "line"}, [] {
    ::setenv("LC_ALL", "C", 1);
    if (::geteuid() == 0) become_nobody();
  });
  CHECK(shown.status == 0);
  CHECK_THAT(shown.out, contains("80.0%  ########  ") && contains("p50 7, p99 7, max 9,000") &&
                            contains("RAM") && contains("source pebs"));
}

TEST_CASE("names are those of each sample's time, in whatever order the records come") {
  const ScratchFolder folder;
  PerfData data;
  for (const std::uint64_t time : {65U, 15U, 45U, 25U}) data.sample({.time = time, .addr = 0x5000});
  data.sample({.time = 55, .pid = 101, .tid = 101, .addr = 0x7000})
      .sample({.time = 26, .addr = 0x7000})
      .end_round();
  data.comm(60, 100, 100, "after", true)
      .comm(0, 100, 100, "before")
      .mapping(20, 100, 0x5000, 0x1000, "/second");
  save(data.mapping(10, 100, 0x4000, 0x4000, "/first")
           .comm(40, 100, 100, "renamed")
           .fork(50, 100, 101)
           .end_round());
  CHECK(columns(json(trace("time,comm,mapping")), {"time", "comm", "mapping"}) ==
        json{{"15", "before", "/first"},
             {"25", "before", "/second"},
             {"26", "before", "/first"},
             {"45", "renamed", "/second"},
             {"55", "renamed", "/first"},
             {"65", "after", ""}});
  CHECK(trace("time", {"-i", "addrtop.data", "--filter", "mapping == second && time >= 20ns"}) ==
        std::vector<Row>{{{"time", "45"}}});
}

TEST_CASE("other people's names stay text in every format") {
  const ScratchFolder folder;
  save(PerfData().comm(0, 100, 100, "=1,\"\x1b[2J\n\xff").sample({.time = 1}));
  CHECK(report({"--by", "comm"})["rows"][0]["comm"] == "=1,\"\x1b[2J\n\ufffd");
  CHECK(trace("comm").at(0).at("comm") == R"('=1,"\x1b[2J\x0a\xff)");
  for (const Arguments& view :
       {Arguments{"report", "--by", "line"}, Arguments{"report", "--by", "comm"},
        Arguments{"trace", "-i", "addrtop.data"}}) {
    CHECK_THAT(succeed(addrtop_cli + view).out,
               contains(R"(\x1b[2J\x0a\xff)") && !contains("\x1b"));
  }
}

TEST_CASE("an aggregated file answers for its keys, and names them when asked for more") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("in", many_samples().file());
  succeed(addrtop_cli +
          Arguments{"record", "--replay", "in", "--by", "line,cpu", "--interval", "1us"});
  CHECK(report()["rows"][0].contains("cpu"));
  CHECK(report({"--by", "page"})["rows"] == report({"--by", "page", "-i", "in"})["rows"]);
  CHECK(report({"--by", "time", "--interval", "2us"})["rows"] ==
        report({"--by", "time", "--interval", "2us", "-i", "in"})["rows"]);
  for (const Arguments& asked :
       {Arguments{"report", "--by", "ip"}, Arguments{"report", "--by", "addr"},
        Arguments{"report", "--min-latency", "5"}, Arguments{"report", "--filter", "tid == 1"},
        Arguments{"trace", "-i", "addrtop.data"},
        Arguments{"record", "--replay", "addrtop.data"}}) {
    const Finished refused = run(addrtop_cli + asked);
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, contains("counts by line,cpu"));
  }
}

TEST_CASE("progress shows on a terminal, and nowhere else") {
  const ScratchFolder folder;
  write_file("in", many_samples().pipe());
  const std::string slowly = "(head -c 300000 in; sleep 1; tail -c +300001 in) | " +
                             addrtop_cli[0] + " report -i - > /dev/null";
  CHECK_THAT(succeed({"script", "-qec", slowly, "/dev/null"}).out, contains("of standard input"));
  CHECK(shell(slowly).err.empty());
}
