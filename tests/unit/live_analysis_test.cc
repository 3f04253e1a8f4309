// The analyses that run in bounded memory, as a live view uses them.
#include <cmath>

#include "analysis/heat_map.h"
#include "analysis/sharing.h"
#include "support/catch.h"
#include "support/made_up_run.h"

using namespace addrtop;
using test::MadeUpRun;
using test::millisecond;

namespace {

// In samples.
std::vector<long> heat_of(const HeatBand& band) {
  std::vector<long> samples;
  samples.reserve(band.cells.size());
  for (const float weight : band.cells) samples.push_back(std::lround(weight / 1e6F));
  return samples;
}

}  // namespace

TEST_CASE("a shared line is found among far more lines than fit, and then fades", "[sharing]") {
  NamePool names;
  const ProcessTable processes(names);
  Sharing sharing(processes, 64, 256);
  MadeUpRun made_up;
  for (u32 i = 0; i < 20'000; ++i) {
    made_up.tick({.addr = 0x100000 + u64{64} * i});
    if (i > 10'000 && i % 20 == 0) made_up.tick({.tid = i % 40, .addr = 0x1000 + i % 40});
  }
  sharing.on_samples(made_up.samples.batch());
  const std::vector<SharingRow> rows = sharing.rows(SortBy::samples);
  REQUIRE(rows.size() == 1);
  CHECK(rows[0].verdict == Verdict::false_sharing);
  CHECK(rows[0].line == 0x1000);
  CHECK(rows[0].pids == std::vector<u32>{100});
  CHECK(rows[0].tally.samples == 499);
  CHECK(sharing.forgotten() == 0);

  made_up.samples.clear();
  made_up.pause(5000 * millisecond).tick({.tid = 0, .addr = 0x1000});
  sharing.on_samples(made_up.samples.batch());
  sharing.forget_before(made_up.samples.batch()[0]->time);
  CHECK(sharing.rows(SortBy::samples).empty());
}

TEST_CASE("the heat map folds gaps, and keeps every sample as its cells grow", "[html]") {
  NamePool names;
  ProcessTable processes(names);
  processes.apply({.pid = 100, .start = 0x10000, .length = 0x10000, .name = "low"});
  processes.apply({.pid = 100, .start = u64{1} << 46, .length = 0x1000, .name = "high"});
  HeatMap map(processes, {.rows = 4, .columns = 4, .column_ns = millisecond});
  MadeUpRun made_up;
  made_up.tick({.addr = 0x1c000}, 8).tick({.addr = 0x10000}, 12).tick({.addr = u64{1} << 46}, 12);
  map.on_samples(made_up.samples.batch());

  const HeatPicture picture = map.picture(10, 10);
  CHECK(picture.column_ns == 8 * millisecond);
  REQUIRE(picture.bands.size() == 2);
  CHECK(picture.bands[0].start == 0x10000);
  CHECK(picture.bands[0].row_bytes == 0x4000);
  CHECK(heat_of(picture.bands[0]) ==
        std::vector<long>{0, 8, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0});
  CHECK(picture.bands[1].name == "high");
  CHECK(heat_of(picture.bands[1]) == std::vector<long>{0, 0, 4, 8});

  const HeatPicture small = map.picture(2, 2);
  REQUIRE(small.bands.size() == 1);
  CHECK(heat_of(small.bands[0]) == std::vector<long>{8, 4, 8, 0});
  CHECK(small.left_out == Approx(12.0 / 32));
}

TEST_CASE("a scrolling heat map drops its oldest columns", "[html]") {
  NamePool names;
  const ProcessTable processes(names);
  HeatMap map(processes, {.rows = 4, .columns = 4, .column_ns = 2 * millisecond, .scrolls = true});
  MadeUpRun made_up;
  made_up.tick({.addr = u64{1} << 46}, 4).tick({.addr = 0x1000}, 7);
  map.on_samples(made_up.samples.batch());
  const HeatPicture picture = map.picture(10, 10);
  REQUIRE(picture.bands.size() == 1);
  CHECK(heat_of(picture.bands[0]) == std::vector<long>{2, 2, 2, 1});
  map.advance_to(100 * millisecond);
  CHECK(map.picture(10, 10).bands.empty());
}
