
#include <csignal>
#include <filesystem>

#include "support/addrtop.h"
#include "support/sanitizers.h"

using namespace test;

namespace {

const std::string heap_workload = paths::workloads_folder + std::string("/allocs/heap");
const Arguments probing{"--source", "faults",        "--allocs",  "--allocs-min",
                        "64K",      "--allocs-skip", "pool_alloc"};
const Arguments without_limit{"--allocs-limit", "100"};

struct KnownBlock {
  std::uint64_t address;
  std::string name;  // empty for none
};

std::vector<KnownBlock> known_blocks(const std::string& output) {
  std::vector<KnownBlock> blocks;
  for (const std::string& line : split(output, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() != 3 || !words[0].starts_with("0x")) continue;
    const std::string place =
        words[2].starts_with('-') ? words[2].substr(1) + ") (unless freed" : words[2];
    blocks.push_back(
        {number(words[0]), words[1] == "-" ? "" : "heap:" + words[1] + " (heap.cc:" + place + ")"});
  }
  return blocks;
}

void check_blocks(const std::vector<KnownBlock>& blocks, std::size_t count) {
  std::map<std::uint64_t, std::string> objects;
  for (Row& row : trace("addr,object")) {
    if (!row["addr"].empty())
      objects[number(row["addr"])] = row["object"].starts_with("heap:") ? row["object"] : "";
  }
  CHECK(blocks.size() == count);
  for (const KnownBlock& block : blocks) {
    CAPTURE(hex(block.address));
    REQUIRE(objects.contains(block.address));
    CHECK(objects[block.address] == block.name);
  }
}

constexpr std::size_t blocks_of_whole_run = 38;

Finished record_heap(const Arguments& program) {
  return succeed(addrtop_cli + Arguments{"record"} + probing + without_limit + Arguments{"--"} +
                 program);
}

// Whether any code of the C library differs from its file, which takes a private copy of the page.
bool has_probes(const std::string& pid) {
  bool is_libc_code = false;
  for (const std::string& line : split(read_file("/proc/" + pid + "/smaps"), '\n')) {
    if (line.find(" r-xp ") != std::string::npos)
      is_libc_code = line.find("libc.so") != std::string::npos;
    if (is_libc_code && line.starts_with("Anonymous:")) return !line.ends_with(" 0 kB");
  }
  return false;
}

}  // namespace

TEST_CASE("heap blocks have their site's name for as long as they live", "[allocs][live]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = record_heap({heap_workload + "-static"});
  CHECK_THAT(run.err, contains("--allocs adds about"));
  check_blocks(known_blocks(run.out), blocks_of_whole_run);
}

TEST_CASE("--allocs finds the allocator that a command will load", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string library = GENERATE("", "libjemalloc.so.2", "libtcmalloc_minimal.so.4");
  CAPTURE(library);
  if (!library.empty() && !is_plain_build_for("preloading another allocator")) return;
  const Arguments preload{"env", "LD_PRELOAD=" + library};
  SKIP_UNLESS(run(preload + Arguments{"true"}).err.empty(), library + " is not installed");
  const Finished recorded = succeed(preload + addrtop_cli + Arguments{"record"} + probing +
                                    without_limit + Arguments{"--", heap_workload});
  check_blocks(known_blocks(recorded.out), blocks_of_whole_run);
}

TEST_CASE("--allocs attaches to a running process, and to no other", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  // Without a main thread, the probes are perf events, as they always are on older kernels.
  const std::string mode = GENERATE("wait", "wait-in-thread");
  CAPTURE(mode);
  Process target({heap_workload, mode});
  Process bystander({heap_workload, "wait"});
  target.wait_for("ready");
  bystander.wait_for("ready");
  Recording recording(probing + without_limit + Arguments{"-p", target.pid_text()});
  if (mode == "wait") CHECK(has_probes(target.pid_text()));
  CHECK_FALSE(has_probes(bystander.pid_text()));
  auto blocks = known_blocks(target.finish().out);
  CHECK(recording.finish().status == 0);
  blocks.erase(blocks.begin());  // from before we came
  check_blocks(blocks, blocks_of_whole_run - 1);
}

TEST_CASE("--allocs lasts through an exec", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  check_blocks(known_blocks(record_heap({heap_workload, "exec"}).out), blocks_of_whole_run + 1);
}

TEST_CASE("--allocs comes to a child, and to a process whose main thread has left",
          "[allocs][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string heir = GENERATE("child", "thread");
  CAPTURE(heir);
  Process tracing(addrtop_cli + Arguments{"trace", "--fields", "object"} + probing + without_limit +
                  Arguments{"--", heap_workload, heir});
  tracing.wait_for("heap:keep_allocating (heap.cc:");
  CHECK(tracing.finish().status == 0);
}

TEST_CASE("--allocs outlasts a burst at the start", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = succeed(addrtop_cli + Arguments{"record"} + probing +
                               Arguments{"--", heap_workload, "burst"});
  check_blocks(known_blocks(run.out), 2);
}

TEST_CASE("--allocs stops when it costs too much, and keeps the names of lasting blocks",
          "[allocs][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Recording recording(probing + Arguments{"--allocs-limit", "1", "--", heap_workload, "cost"});
  recording.wait_for("and has stopped");
  check_blocks(known_blocks(recording.finish().out), 8);
  CHECK_THAT(succeed(addrtop_cli + Arguments{"report"}).err,
             contains("--allocs-limit allows more than 1%"));
}

TEST_CASE("the probes of --allocs are not the program's time", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = succeed(addrtop_cli + Arguments{"record", "--source", "timer", "--allocs"} +
                               without_limit + Arguments{"--", heap_workload, "burst"});
  CHECK_THAT(run.err, contains("samples fell in the probes of --allocs"));
  for (const Row& row : trace("function,caller")) {
    CHECK_THAT(row.at("function"), !contains("[uprobes"));
    CHECK_THAT(row.at("caller"), !contains("[uprobes"));
  }
}

TEST_CASE("a lost free leaves no stale name", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  Recording recording(probing + without_limit +
                      Arguments{"--ring-size", "64K", "--", heap_workload, "loss"});
  recording.wait_for("ready");
  recording.pause();
  recording.send_line();
  recording.wait_for("freed");
  recording.signal(SIGCONT);
  const Finished run = recording.finish();
  CHECK_THAT(run.err, contains("frees, and dropped the names"));
  auto blocks = known_blocks(run.out);
  blocks.pop_back();  // it may come before or after the loss is noticed
  check_blocks(blocks, 3);
}

TEST_CASE("--allocs is refused where it cannot work", "[allocs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto check_refused = [](const Arguments& flags, int status, const std::string& fix) {
    const Finished refused = run(addrtop_cli + Arguments{"record", "--allocs"} + flags);
    CHECK(refused.status == status);
    CHECK_THAT(refused.err, contains(fix));
    CHECK_FALSE(std::filesystem::exists("addrtop.data"));
  };
  check_refused({"-a", "--filter", "pid == 0", "--duration", "1ms"}, 2, "name processes with -p");
  check_refused({"--path", "mmap", "--", "true"}, 2, "without --path mmap");
  check_refused({"--replay", "other.data"}, 2, "when you first record");
  check_refused({"--allocs-limit", "0", "--", "true"}, 2, "give 1 to 100");
  succeed({"strip", "-o", "stripped", heap_workload + "-static"});
  check_refused({"--", "./stripped"}, 1, "a static program needs its symbols");
}
