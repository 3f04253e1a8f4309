// Finding the files that have the names, and never taking a wrong one.
#include <sys/stat.h>

#include "support/named_faults.h"

using namespace test;
using namespace test::names;

namespace {

void run_script(const std::string& script, const Arguments& arguments = {}) {
  succeed(Arguments{"sh", "-ec", script, "sh"} + arguments);
}

// Leaves `app` stripped, with a link to `app.debug`.
void split_off_debug_file(const std::string& whole) {
  run_script(
      "objcopy --only-keep-debug --compress-debug-sections $1 app.debug; strip -o app $1;"
      "objcopy --add-gnu-debuglink=app.debug app",
      {whole});
}

std::string build_id_by_readelf(const std::string& file) {
  const std::string notes = succeed({"readelf", "-n", file}).out;
  const std::string rest = notes.substr(notes.find("Build ID: ") + 10);
  return rest.substr(0, rest.find('\n'));
}

void check_nameless(const std::string& truth, const Finished& traced) {
  for (const Fault& fault : pair_up(truth, traced.out)) {
    CHECK_THAT(fault.traced.at("function"), contains("app+0x"));
    CHECK_THAT(fault.traced.at("srcline"), contains("app+0x"));
    CHECK((fault.traced.at("field") == "app" || fault.traced.at("field") == "[anon]"));
  }
}

}  // namespace

TEST_CASE("a separate debug file is used if it is the binary's own", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("gcc5", "gcc4");  // with a build id, and with a checksum
  split_off_debug_file(program(build));
  const std::string truth = record_truth({"./app"}, {"--no-buildid-cache"});
  check_names(pair_up(truth, trace_names().out), "places.cc");

  run_script("objcopy --only-keep-debug $1 app.debug", {program("clang5")});
  check_nameless(truth, trace_names());
  run_script("rm app.debug; mkfifo app.debug");
  check_nameless(truth, trace_names());
}

TEST_CASE("DWARF that dwz has moved into a shared file is read", "[names]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("command -v dwz").status == 0, "dwz is not installed");
  const ScratchFolder folder;
  run_script("cp $1 app; cp $1 twin; dwz -m shared.debug app twin", {program("gcc5")});
  const std::string truth = record_truth({"./app"}, {"--no-buildid-cache"});
  check_names(pair_up(truth, trace_names().out), "places.cc");
  run_script("rm shared.debug; mkfifo shared.debug");
  CHECK(pair_up(truth, trace_names().out).at(0).traced.at("field") == "stats+0x0");
}

TEST_CASE("debuginfod is asked only where the user has set it up", "[names]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("/sbin/ldconfig -p | grep libdebuginfod.so.1").status == 0,
              "libdebuginfod1 is not installed");
  const ScratchFolder folder;
  run_script("strip -o app $1; mkdir -p server/buildid/$2; cp $1 server/buildid/$2/debuginfo",
             {program("gcc5"), build_id_by_readelf(program("gcc5"))});
  const std::string truth = record_truth({"./app"});
  check_nameless(truth, trace_names());
  const std::string here = std::filesystem::current_path();
  const Arguments with_server{"DEBUGINFOD_URLS=file://" + here + "/server",
                              "DEBUGINFOD_CACHE_PATH=" + here + "/downloads"};
  check_names(pair_up(truth, trace_names(with_own_cache() + with_server).out), "places.cc");
}

TEST_CASE("a binary that has changed or gone gives a warning and offsets", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("gcc5", "gcc4");  // with a build id, and without
  run_script("cp $1 app", {program(build)});
  const std::string truth = record_truth({"./app"}, {"--no-buildid-cache"});

  // In place, so that the inode stays.
  run_script("cat $1 > app", {program(build == "gcc5" ? "clang5" : "clang4")});
  const Finished changed = trace_names();
  check_nameless(truth, changed);
  CHECK_THAT(changed.err, contains("/app has changed"));
  if (build == "gcc4") {
    run_script("objcopy --redefine-sym stats=other $1 other; cat other > app", {program(build)});
    check_nameless(truth, trace_names());
  }

  run_script("rm app; mkfifo app");
  const Finished gone = trace_names();
  check_nameless(truth, gone);
  CHECK_THAT(gone.err, contains("cannot read") && contains("/app"));
}

TEST_CASE("a binary that is rewritten during the run never lends its names to the old one",
          "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  run_script("cp $1 app", {program("gcc5")});
  const std::string truth = record_truth(
      {"sh", "-c", "./app; sleep 0.01; cat $0 > app; ./app > second", program("clang5")});
  const Finished traced = trace_names();
  check_nameless(truth, traced);
  check_names(pair_up(read_file("second"), traced.out), "places.cc");
}

TEST_CASE("a container's binaries have names after it has gone", "[names]") {
  NEEDS_ROOT();
  SKIP_UNLESS(run({"unshare", "-m", "-p", "-f", "true"}).status == 0, "cannot make namespaces");
  const ScratchFolder folder;
  split_off_debug_file(program(GENERATE("gcc5", "gcc4")));
  // The host has another program under the same path.
  run_script("mkdir inside; cp $1 inside/app", {program("clang5")});
  const std::string truth =
      record_truth({"unshare", "-m", "sh", "-ec",
                    "mount -t tmpfs none inside; cp app app.debug inside; inside/app;"
                    "for i in $(seq 300); do ls addrtop/binaries/*.debug >/dev/null 2>&1 && break; "
                    "sleep 0.05; done"});
  run_script("rm app app.debug");
  check_names(pair_up(truth, trace_names().out), "places.cc");
  struct stat cache {};
  REQUIRE(::stat("addrtop/binaries", &cache) == 0);
  CHECK((cache.st_mode & 077) == 0);
}

TEST_CASE("a program that was replaced while it ran keeps its names", "[names][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  run_script("cp $1 app", {program("lives")});
  Process target({"./app", "waiting-thread"});
  target.wait_for("waiting");
  run_script("rm app; cp $1 app", {program("gcc5")});
  Process recording(with_own_cache() + record_faults + Arguments{"-p", target.pid_text()});
  wait_until(
      [] { return shell("ls addrtop/binaries/[0-9]* || ls addrtop/binaries/[a-f]*").status == 0; },
      "the copy");
  const std::string truth = target.finish().out;
  CHECK(recording.finish().status == 0);
  check_names(pair_up(truth, trace_names().out), "lives.cc");
}

TEST_CASE("perf's own files get names too", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  run_script("cp $1 app", {program("gcc5")});
  const std::string how = GENERATE("--no-buildid-cache", "--buildid-mmap", "--no-buildid");
  INFO(how);
  const Arguments perf{"perf", "record", "--no-bpf-event", how, "-e", "page-faults", "-c", "1",
                       "-d",   "--"};
  const Finished recorded = run(perf + Arguments{"./app"});
  SKIP_UNLESS(recorded.status == 0, "perf does not work here");
  const Finished traced = trace_names(with_own_cache(), "perf.data");
  check_names(pair_up(recorded.out, traced.out), "places.cc");
  if (how == "--no-buildid-cache") CHECK_THAT(traced.out, !contains("[kernel],[kernel]"));

  run_script("sleep 0.02; cat $1 > app", {program("clang5")});
  const Finished changed = trace_names(with_own_cache(), "perf.data");
  check_nameless(recorded.out, changed);
  CHECK_THAT(changed.err, contains("warning") && contains("/app"));
}
