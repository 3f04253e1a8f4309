// One system call of a run fails, or the run is killed there. It must end in a right result or a
// clear error, lose no earlier file, and leave nothing behind. The default run takes a seeded few
// of the points, and [sweep] takes all.
#include <csignal>
#include <filesystem>
#include <iostream>
#include <numeric>
#include <random>

#include "support/interception.h"
#include "support/known_faults.h"
#include "support/leftovers.h"

using namespace test;

namespace {

constexpr std::uint64_t swept_pages = 40;
constexpr std::size_t every_point = ~std::size_t{0};

struct Mishap {
  std::string name;
  Call call;
  Ruling ruling;
  enum class Effect { may_fail, must_fail, harmless, kills } effect;
};

using Effect = Mishap::Effect;

const std::vector<Mishap> failures{{"EMFILE", Call::open, {EMFILE}, Effect::may_fail},
                                   {"ENOMEM", Call::map, {ENOMEM}, Effect::may_fail},
                                   {"ENOMEM", Call::attach, {ENOMEM}, Effect::may_fail},
                                   {"ENOSPC", Call::write, {ENOSPC}, Effect::may_fail},
                                   {"EINTR", Call::write, {EINTR}, Effect::harmless},
                                   {"short", Call::write, {0, true}, Effect::harmless},
                                   {"EIO", Call::sync, {EIO}, Effect::must_fail},
                                   {"EINTR", Call::sync, {EINTR}, Effect::harmless},
                                   {"ENOSPC", Call::name, {ENOSPC}, Effect::must_fail},
                                   {"ENOMEM", Call::uring, {ENOMEM}, Effect::may_fail},
                                   {"EINTR", Call::uring, {EINTR}, Effect::may_fail}};

// A live run reads the kernel's BTF in many pieces, so these are for the others.
const std::vector<Mishap> failed_reads{{"EIO", Call::read, {EIO}, Effect::may_fail},
                                       {"EINTR", Call::read, {EINTR}, Effect::may_fail}};

std::vector<Mishap> kills() {
  std::vector<Mishap> all;
  for (const Call call :
       {Call::open, Call::map, Call::attach, Call::write, Call::sync, Call::name, Call::uring})
    all.push_back({"SIGKILL", call, {}, Effect::kills});
  return all;
}

void check_clear_error(const Finished& finished) {
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("addrtop: ") && contains("\n  fix: ") && !contains("wrote "));
}

// Runs a command line that replaces the file "out", in the current folder.
class Sweep {
 public:
  // Judges the new "out", if there is one.
  using Check = std::function<void(const Finished&)>;

  Sweep(const Arguments& arguments, Check check)
      : arguments_(test::addrtop_cli + arguments), check_(std::move(check)) {}

  // Takes one point each of so many mishaps, or every point of all.
  void run(std::vector<Mishap> mishaps, std::size_t most, std::mt19937& random) {
    INFO(json(arguments_).dump());
    const auto counts = run_once({"none", Call::exit, {}, Effect::harmless}, 0);
    REQUIRE(counts.contains(Call::open));
    std::erase_if(mishaps, [&](const Mishap& mishap) { return !counts.contains(mishap.call); });
    std::ranges::shuffle(mishaps, random);
    mishaps.resize(std::min(mishaps.size(), most));
    for (const Mishap& mishap : mishaps) {
      std::vector<std::size_t> points(counts.at(mishap.call));
      std::iota(points.begin(), points.end(), 1);
      std::ranges::shuffle(points, random);
      if (most != every_point) points.resize(1);
      for (const std::size_t point : points) run_once(mishap, point);
    }
    if (most == every_point)
      std::cout << json(arguments_).dump() << ": " << json(endings_).dump() << '\n';
  }

 private:
  std::map<Call, std::size_t> run_once(const Mishap& mishap, std::size_t point) {
    std::filesystem::remove("out.old");
    write_file("out", "previous");
    const std::set<std::string> names_before = names_in(".");

    InterceptedProcess child(arguments_);
    std::map<Call, std::size_t> counts;
    std::set<KernelObject> objects;
    std::multiset<std::string> open_at_exit;
    bool left_its_command = false;
    child.serve([&](const Interception& made) {
      if (made.call == Call::exit) {
        open_at_exit = open_files_of(child.process());
        left_its_command = !living_descendants_of(child.process()).empty();
      }
      if (++counts[made.call] != point || made.call != mishap.call) return Ruling();
      objects = bpf_objects_of(child.process());
      if (mishap.effect == Effect::kills) child.process().signal(SIGKILL);
      return mishap.ruling;
    });
    // After a kill, a command that has started runs to its end, and one that has not must go too.
    child.serve_until([&] { return living_descendants_of(child.process()).empty(); });
    const Finished finished = child.process().finish();

    INFO(mishap.name << " at " << name_of(mishap.call) << " number " << point << '\n'
                     << finished.err);
    // How many calls a live run makes varies a little.
    check_ending(counts[mishap.call] < point ? Effect::harmless : mishap.effect, finished);
    if (point == 0) usually_open_ = open_at_exit;
    CAPTURE(open_at_exit);
    CHECK(std::ranges::includes(usually_open_, open_at_exit));
    CHECK(!left_its_command);
    wait_until_freed(objects);
    check_files(names_before, finished);
    if (point != 0) ++endings_["status " + std::to_string(finished.status)];
    return counts;
  }

  static void check_ending(Effect effect, const Finished& finished) {
    if (effect == Effect::kills) {
      CHECK(finished.status == 128 + SIGKILL);
    } else if (effect == Effect::harmless) {
      CHECK(finished.status == 0);
    } else if (effect == Effect::must_fail || finished.status != 0) {
      check_clear_error(finished);
    }
  }

  void check_files(std::set<std::string> expected_names, const Finished& finished) const {
    const bool is_replaced = read_file("out") != "previous";
    if (is_replaced) {
      CHECK(read_file("out.old") == "previous");
      expected_names.insert("out.old");
    }
    // Between the two steps of the replacement.
    if (finished.status == 128 + SIGKILL && !std::filesystem::exists("out"))
      expected_names.erase("out");
    for (const std::string& name : names_in(".")) {
      if (finished.status == 128 + SIGKILL && name.starts_with(".addrtop-"))
        std::filesystem::remove(name);
    }
    CHECK(names_in(".") == expected_names);
    if (finished.status == 0) CHECK(is_replaced);
    if (is_replaced && expected_names.contains("out")) check_(finished);
  }

  Arguments arguments_;
  Check check_;
  std::multiset<std::string> usually_open_;
  std::map<std::string, int> endings_;
};

// Returns how many of the workload's faults the file has.
std::uint64_t check_part_of(const Counts& expected, const std::string& file) {
  const Counts found = traced_faults(file);
  CHECK(std::ranges::all_of(found, [&](const auto& entry) {
    return expected.contains(entry.first) && entry.second <= expected.at(entry.first);
  }));
  return sum(found);
}

void check_swept_recording(const Finished& finished) {
  const Counts expected = expected_faults(swept_pages);
  const bool is_whole = check_part_of(expected, "out") == sum(expected);
  const bool says_so = report({"-i", "out", "--by", "pid"})["complete"];
  if (finished.status == 0) CHECK(says_so);
  if (says_so) CHECK(is_whole);
}

void sweep_recordings(const std::vector<Mishap>& mishaps, std::size_t most) {
  const ScratchFolder folder;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same points in each run
  for (const Arguments& mode :
       {Arguments{"--io", "uring"}, Arguments{"--io", "epoll", "--path", "bpf", "--consumers", "2"},
        Arguments{"--io", "epoll", "--path", "mmap"}}) {
    Sweep(Arguments{"record", "--source", "faults", "-o", "out"} + mode + Arguments{"--"} +
              workload + Arguments{"pages", std::to_string(swept_pages)},
          check_swept_recording)
        .run(mishaps, most, random);
  }
}

void sweep_conversions(std::size_t most) {
  const ScratchFolder folder;
  std::mt19937 random(2);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same points in each run
  succeed(test::addrtop_cli + Arguments{"record", "--source", "faults"} + only_region +
          Arguments{"--"} + workload + Arguments{"pages", std::to_string(swept_pages)});
  std::vector<Mishap> mishaps = kills();
  for (const auto* more : {&failures, &failed_reads})
    mishaps.insert(mishaps.end(), more->begin(), more->end());
  for (const Arguments& command :
       {Arguments{"report", "--format", "json"}, Arguments{"export", "--format", "perf"},
        Arguments{"export", "--format", "pprof"}, Arguments{"export", "--format", "folded"}}) {
    const Arguments whole = command + Arguments{"-o", "out"};
    const std::string usual_words = succeed(test::addrtop_cli + whole).err;
    const std::string expected = read_file("out");
    Sweep(whole, [&](const Finished& finished) {
      CHECK(finished.status != 1);
      // A binary that cannot be read costs its names, and that must be said.
      if (read_file("out") != expected) CHECK_THAT(finished.err, contains("warning: "));
      CHECK_THAT(usual_words, !contains("warning: "));
    }).run(mishaps, most, random);
  }
}

}  // namespace

TEST_CASE("a recording survives the failure of some seeded system calls", "[faults]") {
  NEEDS_ROOT();
  sweep_recordings(failures, 5);
}

TEST_CASE("SIGKILL at some seeded system calls of a recording leaves nothing behind", "[faults]") {
  NEEDS_ROOT();
  sweep_recordings(kills(), 2);
}

TEST_CASE("reports and exports survive the failure of some seeded system calls", "[faults]") {
  NEEDS_ROOT();
  sweep_conversions(5);
}

TEST_CASE("a recording survives the failure of each system call", "[.][sweep]") {
  NEEDS_ROOT();
  sweep_recordings(failures, every_point);
}

TEST_CASE("SIGKILL at each system call of a recording leaves nothing behind", "[.][sweep]") {
  NEEDS_ROOT();
  sweep_recordings(kills(), every_point);
}

TEST_CASE("reports and exports survive the failure of each system call", "[.][sweep]") {
  NEEDS_ROOT();
  sweep_conversions(every_point);
}

// Seccomp does not see the writes of io_uring, so here the kernel itself cuts one short.
TEST_CASE("a disk that fills up keeps the earlier chunks and the previous recording", "[faults]") {
  NEEDS_ROOT();
  SKIP_UNLESS(run({"unshare", "-m", "true"}).status == 0, "cannot make namespaces");
  const ScratchFolder folder;
  const std::string io = GENERATE("uring", "epoll");
  const std::uint64_t free_pages = GENERATE(0U, 12U);
  CAPTURE(io, free_pages);
  const std::string size = std::to_string(known::page_size() + free_pages * 4096);
  // The second workload waits until the first one's samples are in the file.
  const std::string command =
      "$0 pages 20; until $1 trace -i disk/out --format csv --fields addr | grep -q " +
      hex(known::address_in(19)) + "; do sleep 0.1; done; $0 pages 40000";
  const Finished finished = run(
      Arguments{"unshare", "-m", "sh", "-c",
                "mkdir disk; mount -t tmpfs -o size=$0 none disk; printf previous > disk/out;"
                "\"$@\"; status=$?; cp -a disk kept; exit $status",
                size} +
      test::addrtop_cli + Arguments{"record", "--source", "faults", "--io", io, "-o", "disk/out"} +
      only_region + Arguments{"--", "sh", "-c", command} + workload + test::addrtop_cli);
  INFO(finished.err);
  check_clear_error(finished);
  CHECK_THAT(finished.err, contains("cannot write disk/out: No space left"));
  if (free_pages == 0) {
    CHECK(names_in("kept") == std::set<std::string>{"out"});
    CHECK(read_file("kept/out") == "previous");
    return;
  }
  CHECK(names_in("kept") == std::set<std::string>{"out", "out.old"});
  CHECK(read_file("kept/out.old") == "previous");
  CHECK(report({"-i", "kept/out", "--by", "pid"})["complete"] == false);
  Counts expected = expected_faults(40000);
  for (const auto& [address, count] : expected_faults(20)) expected[address] += count;
  CHECK(check_part_of(expected, "kept/out") >= sum(expected_faults(20)));
}
