// Samplers inside a program, and its marks as addrtop sees them from outside.
#include <addrtop/marks.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <csignal>

#include "capture/marks/layout.h"
#include "capture/marks/marks_stage.h"
#include "capture/perf/event_clock.h"
#include "support/addrtop.h"
#include "support/sanitizers.h"

namespace {

using PagesByRegion = std::map<std::string, int>;

std::string sampler_workload(const std::string& name) {
  return test::paths::library_hosts_folder + ("/" + name);
}

PagesByRegion arena_pages(const std::string& filter = "object == arena") {
  PagesByRegion pages;
  const test::json report = test::report({"--by", "region", "--filter", filter});
  for (const test::json& row : report.at("rows"))
    pages[row.at("region").is_null() ? "" : row.at("region")] = row.at("samples");
  return pages;
}

// With the child's 10 pages, and one after its exec.
const PagesByRegion all_phases{{"outer", 16}, {"inner", 3}, {"whole", 5}, {"worker", 7}, {"", 1}};

struct MarkTimes final : addrtop::Sink {
  void on_samples(addrtop::SampleBatch /*batch*/) override {}
  void on_process_event(const addrtop::ProcessEvent& event) override {
    times[event.name] = event.time;
  }

  std::map<std::string, std::uint64_t> times;
};

bool is_mark_on_perfs_clock() {
  addrtop_region_begin("earlier", 0);
  addrtop::TargetRequest this_process;
  this_process.pids = {static_cast<std::uint32_t>(::getpid())};
  MarkTimes marks;
  const auto stage = addrtop::make_marks_stage(addrtop::Target(this_process), true, marks);
  addrtop::EventClock perfs_clock(true);
  const std::uint64_t before = perfs_clock.now();
  addrtop_region_begin("between", 0);
  const std::uint64_t after = perfs_clock.now();

  stage->on_end({});
  constexpr std::uint64_t tolerance = 200'000;
  return marks.times["between"] + tolerance > before && marks.times["between"] < after + tolerance;
}

}  // namespace

TEST_CASE("a program samples itself, as root and without privileges", "[library][threads]") {
  NEEDS_ROOT();
  const auto user = GENERATE(test::Arguments{}, test::Arguments{"nobody"});
  const test::Finished finished =
      test::run(test::operator+({sampler_workload("self_sampling")}, user));
  CHECK_THAT(finished.out + finished.err, Catch::Matchers::Equals(""));
  CHECK(finished.status == 0);
}

TEST_CASE("a short command's marks are seen through threads, fork and exec", "[library][threads]") {
  NEEDS_ROOT();
  const test::ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  test::succeed({test::paths::addrtop, "record", "--source", "faults", "--path", path, "--",
                 sampler_workload("marked"), "quick"});
  CHECK(arena_pages() == all_phases);
  CHECK(arena_pages("object == arena && region == inner") == PagesByRegion{{"inner", 3}});
}

TEST_CASE("a later sampler knows the marks made before it, also after one was killed",
          "[library]") {
  NEEDS_ROOT();
  const test::ScratchFolder folder;
  test::Process program({sampler_workload("marked"), "late"});
  program.wait_for("ready");
  const test::Arguments flags{"--source", "faults", "-p", program.pid_text()};
  test::Recording(flags).signal(SIGKILL);
  test::Recording recording(flags);
  CHECK(program.finish().status == 0);
  CHECK_THAT(recording.finish().err, !test::contains("were lost, so some samples"));
  // The program after the exec may be gone before it is found.
  CHECK(arena_pages("object == arena && region != none") ==
        PagesByRegion{{"outer", 16}, {"inner", 3}, {"whole", 5}, {"worker", 7}});
}

TEST_CASE("marks are seen across pid, network and time namespaces", "[library]") {
  NEEDS_ROOT();
  const test::Arguments unshare{"unshare", "--pid", "--net", "--time", "--monotonic=999", "--fork"};
  SKIP_UNLESS(test::run(test::operator+(unshare, {"true"})).status == 0, "no such namespaces");
  const test::ScratchFolder folder;
  test::Process program(test::operator+(unshare, {sampler_workload("marked"), "contained"}));
  program.wait_for("ready");
  test::Recording recording({"--source", "faults", "-a", "--filter", "comm == marked"});
  program.send_line();
  program.wait_for("touched");
  recording.stop();
  CHECK(arena_pages() == PagesByRegion{{"outer", 6}, {"inner", 3}, {"whole", 5}, {"worker", 7}});
}

TEST_CASE("lost marks are counted, and later ones are right", "[library]") {
  NEEDS_ROOT();
  const test::ScratchFolder folder;
  test::Process program({sampler_workload("marked"), "flood"});
  program.wait_for("ready");
  test::Recording recording({"--source", "faults", "-p", program.pid_text()});
  recording.pause();
  program.send_line();
  program.wait_for("touched");
  recording.signal(SIGCONT);
  CHECK_THAT(recording.stop().err, test::contains("marks were lost"));
  CHECK(arena_pages()["inner"] == 3);
}

TEST_CASE("a log of marks that is garbage, or can shrink, does no harm", "[library]") {
  NEEDS_ROOT();
  namespace marks = addrtop::marks;
  const test::ScratchFolder folder;
  const bool is_sealed = GENERATE(false, true);
  const int file = ::memfd_create(marks::file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  const std::string garbage(sizeof(marks::Log), '\x7f');
  REQUIRE(::write(file, garbage.data(), garbage.size()) > 0);
  const marks::Identity identity{marks::magic, 0, static_cast<std::uint64_t>(::getpid())};
  REQUIRE(::pwrite(file, &identity, sizeof identity, 0) > 0);
  if (is_sealed) ::fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK);
  void* mapping = ::mmap(nullptr, garbage.size(), PROT_READ, MAP_SHARED, file, 0);

  test::Recording recording({"--source", "faults", "-t", std::to_string(::gettid())});
  if (is_sealed) {
    const std::string other(4096, '\x3f');
    CHECK(::pwrite(file, other.data(), other.size(), sizeof identity) > 0);
  } else {
    CHECK(::ftruncate(file, 0) == 0);
  }
  const test::Finished finished = recording.stop();
  ::munmap(mapping, garbage.size());
  ::close(file);
  CHECK(finished.status == 0);
  CHECK_THAT(finished.err, test::contains(is_sealed ? "marks were lost" : "could not be read"));
}

TEST_CASE("marks are put on perf's clock where the samples have that", "[library]") {
  NEEDS_ROOT();
  // In a child, or every later child of the tests would have a log of marks.
  const test::Finished finished = test::run({"true"}, [] {
    if (!is_mark_on_perfs_clock()) ::_exit(1);
  });
  CHECK(finished.status == 0);
}
