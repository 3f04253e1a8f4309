#include <sys/utsname.h>

#include <set>

#include "support/known_faults.h"

using namespace test;

namespace {

Finished record(const Arguments& flags, const Arguments& program) {
  return succeed(addrtop_cli + Arguments{"record"} + flags + Arguments{"--"} + workload + program);
}

void check_pages(const json& result, std::uint64_t pages) {
  Counts counts;
  for (const json& row : result["rows"])
    counts[number(row["page"])] += row["samples"].get<std::uint64_t>();
  Counts expected;
  for (const auto& [address, faults] : expected_faults(pages))
    expected[address / 4096 * 4096] = faults;
  check_equal(counts, expected);
  CHECK(result["totals"]["lost"] == 0);
}

// Linux 6.1 works out page sizes only after the program has run.
bool programs_see_page_sizes() {
  utsname system{};
  ::uname(&system);
  const auto version = split(system.release, '.');
  return std::pair{std::stoi(version.at(0)), std::stoi(version.at(1))} >= std::pair{6, 3};
}

}  // namespace

TEST_CASE("every fault of a known workload is one sample", "[live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments source = GENERATE(Arguments{"--source", "faults", "--io", "uring"},
                                    Arguments{"--source", "faults", "--io", "epoll"},
                                    Arguments{"-e", "page-faults", "-c", "1"},
                                    Arguments{"--source", "faults", "--path", "mmap"},
                                    Arguments{"-e", "page-faults", "--path", "mmap"});
  CAPTURE(source);
  const Finished recorded = record(source, {"pages", "3000", "4"});
  check_equal(traced_faults(), expected_faults(3000));
  const json result = report(only_region + Arguments{"--by", "page"});
  check_pages(result, 3000);
  CHECK(result["skipped"] == (result["path"] == "bpf" ? json(0) : json()));
  CHECK((result["path"] == "mmap") == (source.back() == "mmap"));
  CHECK(result["latency_unit"] == (source[0] == "-e" ? json() : json("ns")));

  std::map<std::uint64_t, std::string> tids;
  for (const std::string& line : split(recorded.out, '\n'))
    tids[number(split(line, ' ').at(1))] = split(line, ' ').at(2);
  for (const Row& row :
       trace("addr,tid,comm,latency", only_region + Arguments{"-i", "addrtop.data"})) {
    const std::uint64_t thread = (number(row.at("addr")) - known::region) / known::page_size() % 4;
    const bool right = row.at("tid") == tids[thread] &&
                       row.at("comm") == "worker-" + std::to_string(thread) &&
                       row.at("latency").empty() == (source[0] == "-e");
    if (!right) FAIL(json(row));
  }
}

TEST_CASE("counts by page are exact with 100 times more pages than slots", "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  record(only_region + Arguments{"--source", "faults", "--by", "page", "--table-slots", "128",
                                 "--ring-size", "16M", "--path", path},
         {"pages", "12800", "3"});
  check_pages(report(), 12800);
}

TEST_CASE("counts by page are exact at the default table size, across many collections",
          "[.slow]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record(only_region + Arguments{"--source", "faults", "--by", "page", "--interval", "100ms",
                                 "--ring-size", "64M"},
         {"pages", "204800", "2"});
  check_pages(report(), 204800);
}

TEST_CASE("an event's counts in the kernel keep intervals apart", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record(only_region + Arguments{"-e", "page-faults", "--by", "page", "--interval", "100ms"},
         {"bursts", "8", "101"});
  const json rows = report({"--by", "time", "--interval", "100ms"})["rows"];
  std::uint64_t total = 0;
  for (const json& row : rows) {
    CHECK(row["samples"] <= 100);
    total += row["samples"].get<std::uint64_t>();
  }
  CHECK(total == 800);
}

TEST_CASE("an event's counts and totals are exact under each shape of filter", "[live][lengthy]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string& in_region = only_region[1];
  const std::string filter = GENERATE_COPY(as<std::string>{}, in_region, in_region + " && tid > 0",
                                           "tid > 0 && " + in_region, in_region + " || ip == 1",
                                           "comm != x && " + in_region);
  const Arguments keys = GENERATE(Arguments{}, Arguments{"--by", "tid,page"});
  CAPTURE(filter, keys);
  record(Arguments{"-e", "page-faults", "-c", "1", "--filter", filter} + keys,
         {"pages", "900", "2"});
  const json result = report({"--by", "page"});
  check_pages(result, 900);
  CHECK(result["totals"]["kept"] == sum(expected_faults(900)));
  CHECK(result["totals"]["filtered"] > 0);
  // The kernel's own count of the faults is in this.
  CHECK(result["skipped"] == 0);
}

TEST_CASE("an event's counts are exact in a table that is far too small") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record(only_region + Arguments{"-e", "page-faults", "--by", "page", "--table-slots", "128",
                                 "--ring-size", "16M"},
         {"pages", "12800", "3"});
  check_pages(report(), 12800);
  CHECK(report({"--by", "time", "--interval", "1000s"})["rows"].size() <= 2);
}

TEST_CASE("counts by thread name are made in the kernel", "[live][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record(only_region + Arguments{"--source", "faults", "--by", "comm"}, {"pages", "900", "2"});
  std::map<std::string, std::uint64_t> counts;
  const json result = report();
  for (const json& row : result["rows"]) counts[row["comm"]] = row["samples"];
  CHECK(counts ==
        std::map<std::string, std::uint64_t>{{"worker-0", sum(expected_faults(900, 0, 2))},
                                             {"worker-1", sum(expected_faults(900, 1, 2))}});
}

TEST_CASE("counts by mapping are exact when an address is reused") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record(only_region + Arguments{"--source", "faults", "--by", "mapping"}, {"remap", "300"});
  const json rows = report()["rows"];
  REQUIRE(rows.size() == 2);
  CHECK(json{rows[0]["samples"], rows[1]["samples"]} == json{300, 300});
}

TEST_CASE("the kernel filters on a thread's name", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  record({"--source", "faults", "--filter", "comm == worker-2"}, {"pages", "600", "4"});
  check_equal(traced_faults(), expected_faults(600, 2, 4));
}

TEST_CASE("--min-latency keeps the faults that a userfaultfd handler delayed", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  constexpr std::uint64_t pages = 4000;
  constexpr std::uint64_t threshold = 25'000'000;
  const std::string path = GENERATE("bpf", "mmap");
  const Finished recorded = record(only_region + Arguments{"--min-latency", "25ms", "--path", path},
                                   {"slow", std::to_string(pages)});
  Counts own_clock;
  std::uint64_t all_accesses = 0;
  for (const Row& row : parse_table(recorded.out, ','))
    all_accesses += own_clock[number(row.at("addr"))] = number(row.at("ns"));

  Counts kept;
  for (const Row& row : trace("addr,latency"))
    kept[number(row.at("addr"))] = number(row.at("latency"));
  for (const auto& [address, latency] : kept) {
    CHECK(latency >= threshold);
    CHECK(latency <= own_clock.at(address));
  }
  for (std::uint64_t page = 0; page < pages; ++page) {
    if (known::is_delayed(page))
      CHECK(kept[known::address_in(page)] >= known::delay_ms * 1'000'000ULL);
  }
  const json result = report();
  CHECK(result["totals"]["filtered"] >= pages - kept.size());
  CHECK(result["filtered_latency_sum"] > pages * 100);
  CHECK(result["latency_sum"] <= all_accesses);
}

TEST_CASE("faults tell their kind and page size", "[live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string happened = record({"--source", "faults"}, {"kinds"}).out;
  std::map<std::uint64_t, std::vector<Row>> faults;
  for (const Row& row : trace("addr,fault,level,pagesize,latency,mapping",
                              only_region + Arguments{"-i", "addrtop.data"})) {
    faults[(number(row.at("addr")) - known::region) / known::page_size()].push_back(row);
  }
  const auto where_known = [](const std::string& value) {
    return programs_see_page_sizes() ? value : "";
  };
  CHECK(faults[known::first_touch].at(0).at("fault") == where_known("first-touch"));
  CHECK(faults[known::first_touch].at(0).at("pagesize") ==
        where_known(std::to_string(known::page_size())));
  CHECK(faults[known::first_touch].at(0).at("level") == "minor");
  CHECK(faults[known::copied].at(1).at("fault") == where_known("copy-on-write"));
  CHECK(faults[known::cached_file].at(0).at("fault") == "file");
  CHECK_THAT(faults[known::cached_file].at(0).at("mapping"), contains("/cached"));
  CHECK(faults[known::uncached_file].at(0).at("fault") ==
        (happened.find("major") == 0 ? "major" : "file"));
  if (happened.find("huge") != std::string::npos) {
    CHECK(faults[known::huge_page_offset / known::page_size()].at(0).at("pagesize") ==
          where_known("2097152"));
  }
  // The attempt that ended in SIGSEGV never completed, and its handler's 200 ms belong to no fault.
  REQUIRE(faults[known::retried].size() == 1);
  CHECK(number(faults[known::retried][0].at("latency")) < 200'000'000);
}

TEST_CASE("a fault's kind follows the mapping that is there now") {
  NEEDS_ROOT();
  SKIP_UNLESS(programs_see_page_sizes(), "before Linux 6.3, a first touch cannot be told");
  const ScratchFolder folder;
  record(only_region + Arguments{"--source", "faults"}, {"alternate", "200"});
  std::map<json, json> counts;
  const json result = report({"--by", "fault"});
  for (const json& row : result["rows"]) counts[row["fault"]] = row["samples"];
  CHECK(counts == std::map<json, json>{{"first-touch", 400}, {"file", 200}});
}

TEST_CASE("BPF loads where no file may be written") {
  NEEDS_ROOT();
  const Finished finished = shell("(ulimit -f 0; exec " + addrtop_cli[0] +
                                  " trace --source faults --path bpf --fields addr -- " +
                                  workload[0] + " pages 1 1) 2>&1 | cat");
  CHECK_THAT(finished.out, contains(hex(known::address_in(0))));
}

TEST_CASE("-c thins the samples, which then carry that period", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments source =
      GENERATE(Arguments{"--source", "faults"}, Arguments{"-e", "page-faults"});
  const std::string path = GENERATE("bpf", "mmap");
  record(source + only_region + Arguments{"-c", "10", "--path", path}, {"pages", "3000"});
  const json result = report({"--by", "pid"});
  const json& row = result["rows"].at(0);
  // Each CPU counts for itself, and the program's other faults fall in between.
  CHECK(row["samples"].get<int>() == Approx(600).margin(5 + 2 * ::sysconf(_SC_NPROCESSORS_ONLN)));
  CHECK(row["weight"] == 10 * row["samples"].get<int>());
}

TEST_CASE("-g records the callers, and -I the registers", "[live][arm64]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  const auto return_addresses =
      split(split(record(only_region + Arguments{"-g", "-I", "--source", "faults", "--path", path},
                         {"nested"})
                      .out,
                  '\n')
                .at(0),
            ' ');
  const Row sample = trace("ip,callchain,registers").at(0);
  CHECK_THAT(sample.at("registers"),
             contains("ip=" + sample.at("ip")) || contains("pc=" + sample.at("ip")));
  const auto frames = split(sample.at("callchain"), ' ');
  REQUIRE(frames.size() >= 3);
  CHECK(std::vector(frames.begin(), frames.begin() + 3) ==
        std::vector{sample.at("ip"), return_addresses.at(0), return_addresses.at(1)});
}

TEST_CASE("several events stay apart, and a clock gives no address", "[live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  succeed(addrtop_cli + Arguments{"record", "--path", path, "-e", "minor-faults:u,minor-faults:k",
                                  "-e", "cpu-clock", "--", "sh", "-c", "$0 pages 300; $0 spin 100",
                                  paths::workload});
  check_equal(traced_faults(), expected_faults(300));
  std::set<std::pair<std::string, bool>> kinds;
  for (const Row& row : trace("event,addr"))
    kinds.emplace(row.at("event"), !row.at("addr").empty());
  CHECK(kinds == std::set<std::pair<std::string, bool>>{
                     {"cpu-clock", false}, {"minor-faults:u", true}, {"minor-faults:k", true}});
}

TEST_CASE("a live trace prints the samples in time order", "[live]") {
  NEEDS_ROOT();
  Counts counts;
  std::uint64_t last_time = 0;
  for (const Row& row : trace("time,addr", only_region + Arguments{"--source", "faults", "--"} +
                                               workload + Arguments{"pages", "500", "2"})) {
    ++counts[number(row.at("addr"))];
    if (number(row.at("time")) < last_time) FAIL("out of order at " << row.at("time"));
    last_time = number(row.at("time"));
  }
  check_equal(counts, expected_faults(500));
}
