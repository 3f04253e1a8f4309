// The folders of `perf record --threads`.
#include <filesystem>
#include <sstream>

#include "support/perf_data.h"
#include "support/report_rows.h"

using namespace test;

namespace {

std::string records_in(const PerfData& data) {
  return data.file().substr(PerfData().file().size());
}

// One CPU's file has 3,000 samples at one address. The other's maps "first" there before them, and
// "second" after the first 2,000.
void write_thread_files() {
  std::filesystem::create_directory("perf.data");
  std::string header = PerfData().comm(1, 100, 100, "server").file();
  constexpr std::size_t byte_with_feature = 72 + 3;
  header[byte_with_feature] = 1;
  const std::uint64_t version_offset = header.size() + 16;
  write_file("perf.data/data",
             header + bytes_of(version_offset, std::uint64_t{8}, std::uint64_t{1}));
  PerfData samples;
  for (std::uint64_t count = 0; count < 3000; ++count)
    samples.sample({.time = 10 + 2 * count, .addr = 0x10000});
  write_file("perf.data/data.0", records_in(samples));
  write_file("perf.data/data.1", records_in(PerfData()
                                                .mapping(2, 100, 0x10000, 0x1000, "/first")
                                                .mapping(4009, 100, 0x10000, 0x1000, "/second")));
}

}  // namespace

TEST_CASE("the files of perf's threads are read in time order", "[perf]") {
  const ScratchFolder folder;
  write_thread_files();
  for (const char* path : {"perf.data", "perf.data/", "perf.data/data"}) {
    const json whole = report({"-i", path, "--by", "comm,object"});
    CHECK(pick(whole["rows"], {"comm", "object", "samples"}) ==
          rows_of({{"server", "first", 2000}, {"server", "second", 1000}}));
    CHECK(whole["complete"] == true);
  }
  // To --diff it is one run, and no folder of runs.
  CHECK(any_report({"--diff", "perf.data", "perf.data"})["total"]["old_samples"] == 3000);
}

TEST_CASE("a missing or cut file of perf's threads is told", "[perf]") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  write_thread_files();
  fs::resize_file("perf.data/data.0", fs::file_size("perf.data/data.0") - 1);
  const json cut = report({"-i", "perf.data"});
  CHECK(json{cut["totals"]["kept"], cut["complete"]} == json{2999, false});
  CHECK_THAT(cut["warnings"].dump(), contains("data.0 is cut short"));

  fs::remove("perf.data/data.0");
  CHECK_THAT(report({"-i", "perf.data"})["warnings"].dump(), contains("data.0 is missing"));
  fs::remove("perf.data/data.1");
  const Finished refused = run(addrtop_cli + Arguments{"report", "-i", "perf.data"});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("only the header"));
}

TEST_CASE("perf record --threads gives the faults that perf script shows", "[perf]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("perf record -h 2>&1 | grep -q -- --threads").status == 0,
              "there is no perf with --threads");
  const Arguments packing = GENERATE(Arguments{}, Arguments{"-z"});
  const ScratchFolder folder;
  succeed(Arguments{"perf", "record", "-N", "-d", "-c", "1", "-e", "page-faults", "--threads"} +
          packing + Arguments{"--", "sh", "-c", "ls /; ls /usr"});
  std::vector<std::uint64_t> theirs;
  std::istringstream lines(succeed({"perf", "script", "-i", "perf.data", "-F", "addr"}).out);
  for (std::string address; lines >> address;) theirs.push_back(number("0x" + address));
  std::vector<std::uint64_t> ours;
  for (const Row& row : trace("addr", {"-i", "perf.data"})) ours.push_back(number(row.at("addr")));
  REQUIRE(theirs.size() > 100);
  CHECK_THAT(ours, Catch::Matchers::UnorderedEquals(theirs));
}
