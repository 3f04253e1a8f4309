// Reports on the folder of a job, whose every sample the test chose.
#include <sys/mman.h>
#include <sys/resource.h>

#include <filesystem>
#include <numeric>
#include <random>

#include "support/addrtop.h"
#include "support/made_up_run.h"
#include "support/sanitizers.h"

namespace test {
namespace {

struct MadeUpJob {
  u64 ranks = 4;
  std::string id = "job";
  u64 began = 1000;
  std::string folder = "addrtop.data";

  [[nodiscard]] MadeUpRun begin(u64 rank) const {
    MadeUpRun made;
    made.info.job = {rank, ranks, id};
    made.info.start_wall_time = began;
    return made;
  }

  void save(MadeUpRun& made) const {
    std::filesystem::create_directory(folder);
    made.save(folder + "/rank-" + std::to_string(made.info.job.rank.value()) + ".data");
  }

  // The rank has `ticks[n]` samples in the mapping /part-n, at an address of its own.
  void save(u64 rank, const std::vector<int>& ticks) const {
    MadeUpRun made = begin(rank);
    for (std::size_t part = 0; part < ticks.size(); ++part) {
      const u64 start = (rank + 1) << 32 | part << 20;
      made.mapping(100, start, 4096, "/part-" + std::to_string(part));
      made.tick({.addr = start}, ticks[part]);
    }
    save(made);
  }
};

// Part 0 has a high outlier, part 1 a low one, part 2 none, and only one rank has part 3.
void save_uneven_job() {
  const MadeUpJob job;
  job.save(0, {10, 20, 5});
  job.save(1, {10, 4, 5});
  job.save(2, {50, 20, 5});
  job.save(3, {10, 20, 5, 8});
}

json spread_in_ticks(const json& row) {
  const auto ticks = [&](const char* key) { return row.at(key).get<double>() / millisecond; };
  return {ticks("ranks_min"), ticks("ranks_mean"), ticks("ranks_max"),
          row.at("min_rank"), row.at("max_rank"),  row.at("outlier_rank")};
}

TEST_CASE("each row has its least, mean and most over the ranks, in every format", "[jobs]") {
  const ScratchFolder folder;
  save_uneven_job();
  const json result = report({"--by", "mapping"});
  CHECK(result.at("complete") == true);
  CHECK(result.at("warnings").empty());
  CHECK(result.at("ranks").at("count") == 4);
  CHECK(spread_in_ticks(result.at("ranks")) == json{19, 43, 75, 1, 2, 2});
  const json& rows = result.at("rows");
  REQUIRE(rows.size() == 4);
  CHECK(spread_in_ticks(rows[0]) == json{10, 20, 50, 0, 2, 2});
  CHECK(spread_in_ticks(rows[1]) == json{4, 16, 20, 1, 0, 1});
  CHECK(spread_in_ticks(rows[2]) == json{5, 5, 5, 0, 0, nullptr});
  CHECK(spread_in_ticks(rows[3]) == json{0, 2, 8, 0, 3, 3});

  const Arguments by_mapping = addrtop_cli + Arguments{"report", "--by", "mapping"};
  const Row csv = parse_table(succeed(by_mapping + Arguments{"--format", "csv"}).out, ',').at(1);
  CHECK(Arguments{csv.at("mapping"), csv.at("ranks_min"), csv.at("ranks_mean"), csv.at("ranks_max"),
                  csv.at("outlier_rank")} ==
        Arguments{"/part-1", "4000000", "16000000", "20000000", "1"});
  CHECK_THAT(succeed(Arguments{"sh", "-c", "\"$@\" | tr -s ' '", "sh"} + by_mapping).out,
             contains("Time in each of 4 ranks") &&
                 contains("19.0 ms 43.0 ms 75.0 ms rank 2 (most) (all rows)") &&
                 contains("4.00 ms 16.0 ms 20.0 ms rank 1 (least) /part-1"));
}

TEST_CASE("the spreads of random ranks are those of their whole table", "[jobs]") {
  const ScratchFolder folder;
  const MadeUpJob job{.ranks = 12};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run is the same
  std::vector<std::vector<int>> by_part(30);
  for (u64 rank = 0; rank < job.ranks; ++rank) {
    std::vector<int> ticks;
    for (std::size_t part = 0; part < by_part.size(); ++part) {
      const bool has_part = rank == part % job.ranks || random() % 30 <= part;
      ticks.push_back(has_part ? static_cast<int>(1 + random() % 9) : 0);
      by_part[part].push_back(ticks.back());
    }
    job.save(rank, ticks);
  }
  const json rows = report({"--by", "mapping"}).at("rows");
  REQUIRE(rows.size() == by_part.size());
  for (const json& row : rows) {
    const std::vector<int>& ticks =
        by_part.at(number(row.at("mapping").get<std::string>().substr(6)));
    const auto least = std::ranges::min_element(ticks);
    const auto most = std::ranges::max_element(ticks);
    const json found = spread_in_ticks(row);
    CHECK(json{found[0], found[2], found[3], found[4]} ==
          json{*least, *most, least - ticks.begin(), most - ticks.begin()});
    CHECK(found[1].get<double>() == Approx(std::accumulate(ticks.begin(), ticks.end(), 0) / 12.0));
  }
}

TEST_CASE("rank is a key and a filter term, and a rank that is filtered out is not a 0", "[jobs]") {
  const ScratchFolder folder;
  save_uneven_job();
  const json by_rank = report({"--by", "rank"});
  std::map<int, int> samples;
  for (const json& row : by_rank.at("rows")) {
    samples[row.at("rank")] = row.at("samples");
    CHECK_FALSE(row.contains("ranks_mean"));
  }
  CHECK(samples == std::map<int, int>{{0, 35}, {1, 19}, {2, 75}, {3, 43}});

  const json two = report({"--by", "mapping", "--filter", "rank >= 2 && mapping == part-0"});
  CHECK(two.at("ranks").at("count") == 2);
  CHECK(spread_in_ticks(two.at("rows").at(0)) == json{10, 30, 50, 3, 2, 2});
  const json all = report({"--by", "mapping", "--filter", "rank == 2 || mapping == part-3"});
  CHECK(spread_in_ticks(all.at("rows").at(0)) == json{0, 12.5, 50, 0, 2, 2});

  const json named =
      report({"--by", "mapping", "-i", "addrtop.data/rank-2.data", "addrtop.data/rank-0.data"});
  CHECK(named.at("warnings").empty());
  CHECK(spread_in_ticks(named.at("rows").at(0)) == json{10, 30, 50, 0, 2, 2});
}

TEST_CASE("stale, damaged and missing ranks are left out with a warning", "[jobs]") {
  const ScratchFolder folder;
  for (u64 rank = 0; rank < 6; ++rank) MadeUpJob{.ranks = 6, .id = "", .began = 1}.save(rank, {99});
  MadeUpJob{.ranks = 5, .id = "earlier", .began = 2}.save(1, {99});
  const MadeUpJob latest{.ranks = 5};
  latest.save(0, {10});
  latest.save(3, {30});
  write_file("addrtop.data/rank-2.data", "");

  const json result = report({"--by", "mapping"});
  CHECK(result.at("complete") == false);
  CHECK(spread_in_ticks(result.at("rows").at(0)) == json{10, 20, 30, 0, 3, 3});
  CHECK_THAT(result.at("warnings").dump(),
             contains("rank-2.data is empty") && contains("3 files of an earlier job") &&
                 contains("only 2 of the job's 5 ranks") && contains("without one is rank 1"));

  std::filesystem::create_directory("broken");
  write_file("broken/rank-0.data", "");
  CHECK(run(addrtop_cli + Arguments{"report", "-i", "broken"}).status == 1);
}

TEST_CASE("without job ids, a file from before the end of the replaced ones is stale", "[jobs]") {
  const ScratchFolder folder;
  constexpr u64 second = 1000 * millisecond;
  const std::string id = GENERATE("", "4242");
  for (u64 rank = 0; rank < 3; ++rank)
    MadeUpJob{.ranks = 3, .id = id, .began = (100 + rank) * second}.save(rank, {99});
  // Rank 2 of the next job fails to start, and its rank 1 starts long after its rank 0.
  succeed({"sh", "-c", "cd addrtop.data; for r in 0 1; do mv rank-$r.data rank-$r.data.old; done"});
  succeed({"sh", "-c", "touch -d @110 addrtop.data/*"});
  MadeUpJob{.ranks = 3, .id = id, .began = 111 * second}.save(0, {10});
  MadeUpJob{.ranks = 3, .id = id, .began = 150 * second}.save(1, {30});

  const json result = report({"--by", "mapping"});
  CHECK(result.at("complete") == false);
  CHECK(spread_in_ticks(result.at("rows").at(0)) == json{10, 20, 30, 0, 1, 1});
  CHECK_THAT(result.at("warnings").dump(),
             contains("a file of an earlier job") && contains("without one is rank 2"));

  // Copying gives the old files a new time, which must not make the whole job stale.
  MadeUpJob{.ranks = 3, .id = id, .began = 112 * second}.save(2, {20});
  succeed({"cp", "-r", "addrtop.data", "copy"});
  CHECK(report({"--by", "mapping", "-i", "copy"}).at("ranks").at("count") == 3);
}

TEST_CASE("a comparison takes a job's folder as one run", "[jobs]") {
  const ScratchFolder folder;
  for (u64 rank = 0; rank < 4; ++rank) {
    MadeUpJob{.folder = "before"}.save(rank, {100});
    MadeUpJob{.folder = "after"}.save(rank, {200});
  }
  const std::string compared =
      succeed(addrtop_cli + Arguments{"report", "--diff", "before", "after"}).out;
  CHECK_THAT(compared, contains("400 ms") && contains("800 ms") && !contains("rank-"));
}

TEST_CASE("a thousand ranks take few descriptors, and little more memory than a hundred",
          "[jobs][bounded]") {
  NEEDS_PLAIN_BUILD("it measures memory");
  const ScratchFolder folder;
  const auto peak_mebibytes_for = [](u64 ranks) {
    const MadeUpJob job{.ranks = ranks, .folder = std::to_string(ranks)};
    for (u64 rank = 0; rank < ranks; ++rank) {
      const u64 code = (rank + 1) << 32;
      MadeUpRun made = job.begin(rank);
      made.event({.pid = 100,
                  .tid = 100,
                  .start = code,
                  .length = 4096,
                  .protection = PROT_EXEC,
                  .name = "/solver"});
      made.mapping(100, code + 4096, 1 << 16, "/grid");
      for (u64 offset = 0; offset < 500; ++offset)
        made.tick({.addr = code + 4096 + 64 * offset, .ip = code + offset}, rank == 77 ? 2 : 1);
      job.save(made);
    }
    const Finished finished = run({"time", "-o", "peak", "-f", "%M", paths::addrtop, "report", "-i",
                                   job.folder, "--format", "json"},
                                  [] {
                                    const rlimit few{32, 32};
                                    ::setrlimit(RLIMIT_NOFILE, &few);
                                  });
    INFO(finished.err);
    REQUIRE(finished.status == 0);
    const json result = json::parse(finished.out);
    CHECK(result.at("totals").at("kept") == (ranks + 1) * 500);
    CHECK(result.at("ranks").at("count") == ranks);
    CHECK(result.at("ranks").at("outlier_rank") == 77);
    return std::stod(read_file("peak")) / 1024;
  };
  // A buffer for each file would take 225 MiB more, each rank's instructions 120 MiB, and its cache
  // lines 50 MiB.
  CHECK(peak_mebibytes_for(1000) < peak_mebibytes_for(100) + 40);
}

TEST_CASE("the footprints of many ranks add up, in memory that does not follow them",
          "[jobs][bounded]") {
  NEEDS_PLAIN_BUILD("it measures memory");
  constexpr u64 parts = 200;
  constexpr u64 pages_of_part = 5;
  const ScratchFolder folder;
  const auto peak_mebibytes_for = [&](u64 ranks) {
    const MadeUpJob job{.ranks = ranks, .folder = std::to_string(ranks)};
    for (u64 rank = 0; rank < ranks; ++rank) {
      MadeUpRun made = job.begin(rank);
      for (u64 part = 0; part < parts; ++part) {
        const u64 start = (part + 1) << 32;
        made.mapping(100, start, pages_of_part * 4096, "/part-" + std::to_string(part));
        for (u64 page = 0; page < pages_of_part; ++page)
          made.tick({.addr = start + page * 4096}, 2);
      }
      job.save(made);
    }
    const json rows =
        json::parse(succeed({"time", "-o", "peak", "-f", "%M", paths::addrtop, "report", "-i",
                             job.folder, "--by", "mapping", "--top", "0", "--format", "json"})
                        .out)
            .at("rows");
    REQUIRE(rows.size() == parts);
    for (const json& row : rows) CHECK(row.at("footprint") == ranks * pages_of_part * 4096);
    return std::stod(read_file("peak")) / 1024;
  };
  // Every rank's lines would take 60 MiB more.
  CHECK(peak_mebibytes_for(1201) < peak_mebibytes_for(200) + 10);
}

}  // namespace
}  // namespace test
