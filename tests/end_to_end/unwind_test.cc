#include <filesystem>
#include <span>

#include "support/addrtop.h"
#include "support/stored_chains.h"

using namespace test;

namespace {

using Addresses = std::vector<std::uint64_t>;

struct KnownCall {
  std::uint64_t address = 0;
  Addresses callers;
};

std::string calls_workload(const std::string& build) {
  return paths::workloads_folder + ("/unwind/calls-" + build);
}

std::map<std::string, KnownCall> known_calls(const std::string& output) {
  std::map<std::string, KnownCall> calls;
  for (const std::string& line : split(output, '\n')) {
    const auto words = split(line, ' ');
    if (words.size() < 3) continue;
    KnownCall& call = calls[words[0]];
    if (words[1] != "(nil)") call.address = number(words[1]);
    for (std::size_t index = 2; index < words.size(); ++index)
      call.callers.push_back(number(words[index]));
  }
  return calls;
}

// Also checks that the recording has nothing of the stacks themselves.
std::vector<StoredChain> stored_chains() {
  auto chains = read_stored_chains();
  CHECK(std::ranges::count(chains, true, &StoredChain::has_private_state) == 0);
  return chains;
}

StoredChain chain_at(const std::vector<StoredChain>& chains, std::uint64_t address) {
  const auto found = std::ranges::find(chains, address, &StoredChain::address);
  REQUIRE(found != chains.end());
  return *found;
}

// The workload does not know the C library's frames.
Addresses known_part(Addresses frames, const KnownCall& call) {
  std::erase_if(frames, [&](auto frame) { return std::ranges::count(call.callers, frame) == 0; });
  return frames;
}

void check_known_calls(const std::string& output, bool is_live = true) {
  const auto chains = stored_chains();
  const auto calls = known_calls(output);
  REQUIRE(calls.size() == 9);
  for (const auto& named : calls) {
    const std::string& scene = named.first;
    const KnownCall& call = named.second;
    if (scene == "vdso" && !is_live) continue;
    const StoredChain chain = chain_at(chains, call.address);
    CAPTURE(scene, chain.frames);
    CHECK(chain.is_broken == (scene == "too-large"));
    CHECK(chain.has_kernel_frames == (scene == "kernel"));
    if (scene == "too-large") {
      // The large frame keeps a frame pointer, which leads one step beyond the copy. perf stores
      // no such chain with its copies.
      CHECK(Addresses(chain.frames.begin() + 1, chain.frames.end()) ==
            Addresses(call.callers.begin(), call.callers.begin() + (is_live ? 2 : 1)));
      continue;
    }
    CHECK(known_part(chain.frames, call) == call.callers);
    if (scene == "plain" || scene == "many" || scene == "large" || scene == "thread") {
      REQUIRE(chain.frames.size() > call.callers.size());
      CHECK(std::equal(call.callers.begin(), call.callers.end(), chain.frames.begin() + 1));
      CHECK(chain.frames.size() <= call.callers.size() + 3);
    }
  }
}

// Checks that a chain has no caller but the true ones, in their order, and returns how many it has.
std::size_t true_callers(const StoredChain& chain, const KnownCall& call) {
  CAPTURE(chain.frames, call.callers);
  REQUIRE(!chain.frames.empty());
  const auto count = std::min(chain.frames.size() - 1, call.callers.size());
  CHECK(std::ranges::equal(std::span(chain.frames).subspan(1, count),
                           std::span(call.callers).first(count)));
  if (count < call.callers.size()) CHECK(chain.is_broken);
  return count;
}

// Of chains that were checked without a copy of the stack.
void check_linked_calls(const std::string& output, bool has_pointers) {
  const auto chains = stored_chains();
  const auto calls = known_calls(output);
  for (const std::string scene : {"plain", "too-large", "thread"}) {
    CAPTURE(scene);
    const KnownCall& call = calls.at(scene);
    CHECK(true_callers(chain_at(chains, call.address), call) ==
          (has_pointers ? call.callers.size() : 0));
  }
  // The C library's read() links no frame, so the next link would skip its caller.
  const KnownCall& call = calls.at("kernel");
  const Addresses frames = chain_at(chains, call.address).frames;
  CHECK((frames.size() == 1 || frames[1] != call.callers[0]));
}

Finished record_chains(const Arguments& flags, const Arguments& program) {
  return succeed(addrtop_cli + Arguments{"record", "--source", "faults", "--ring-size", "16M"} +
                 flags + Arguments{"--"} + program);
}

Finished record_unwound(const Arguments& flags, const Arguments& program) {
  return succeed(addrtop_cli + Arguments{"record", "--call-graph", "dwarf", "--ring-size", "16M"} +
                 flags + Arguments{"--"} + program);
}

}  // namespace

TEST_CASE("stacks without frame pointers are unwound", "[unwind][live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  CAPTURE(path);
  check_known_calls(
      record_unwound({"--source", "faults", "--path", path}, {calls_workload("gcc")}).out);
}

TEST_CASE("unwinding needs tables, but neither symbols nor one compiler", "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("clang", "stripped", "debug-frame");
  CAPTURE(build);
  check_known_calls(record_unwound({"--source", "faults"}, {calls_workload(build)}).out);
}

TEST_CASE("code without unwind tables gets no callers", "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = record_unwound({"--source", "faults"}, {calls_workload("no-tables")});
  const StoredChain chain = chain_at(stored_chains(), known_calls(run.out).at("plain").address);
  CHECK(chain.is_broken);
  CHECK(chain.frames.size() == 1);
  CHECK_THAT(run.err, contains("call chains end before the outermost frame"));
}

TEST_CASE("samples from a clock are unwound wherever they land", "[unwind][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string path = GENERATE("bpf", "mmap");
  const Arguments source = GENERATE(Arguments{"-e", "cpu-clock"}, Arguments{"--source", "timer"});
  CAPTURE(path, source);
  const Finished run =
      record_unwound(source + Arguments{"--path", path}, {calls_workload("clang"), "spin"});
  const KnownCall call = known_calls(run.out).at("spin");
  const auto chains = stored_chains();
  const auto right = std::ranges::count_if(chains, [&call](const StoredChain& chain) {
    return !chain.is_broken && known_part(chain.frames, call) == call.callers;
  });
  CHECK(chains.size() >= 50);
  CHECK(static_cast<std::size_t>(right) >= chains.size() * 8 / 10);
}

TEST_CASE("the stacks in a perf.data file are unwound, and not stored", "[unwind]") {
  NEEDS_ROOT();
  SKIP_UNLESS(shell("perf --version").status == 0, "perf is not installed");
  const ScratchFolder folder;
  std::filesystem::copy_file(calls_workload("gcc"), "calls");
  const Finished run = succeed({"perf", "record", "-q", "-N", "-e", "page-faults", "-c", "1", "-d",
                                "-m", "16M", "--call-graph", "dwarf", "./calls"});
  succeed(addrtop_cli + Arguments{"record", "--replay", "perf.data"});
  check_known_calls(run.out, false);

  // Another build's tables would give wrong callers.
  write_file("calls", read_file(calls_workload("debug-frame")));
  succeed(addrtop_cli + Arguments{"record", "--replay", "perf.data"});
  const StoredChain chain = chain_at(stored_chains(), known_calls(run.out).at("plain").address);
  CHECK(chain.is_broken);
  CHECK(chain.frames.size() == 1);
}

TEST_CASE("-g gives true callers with or without frame pointers", "[unwind][live][arm64]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("gcc", "pointers");
  CAPTURE(build);
  const auto calls = known_calls(record_chains({"-g"}, {calls_workload(build)}).out);
  const auto chains = stored_chains();
  for (const std::string scene : {"plain", "large", "too-large", "thread"}) {
    CAPTURE(scene);
    const KnownCall& call = calls.at(scene);
    // Where the copy of the stack ends, only frame pointers lead on.
    CHECK(true_callers(chain_at(chains, call.address), call) >=
          (build == "pointers" ? call.callers.size() : 1));
  }
  // Also out of a function of the C library, which has none.
  const KnownCall& call = calls.at("kernel");
  const Addresses known = known_part(chain_at(chains, call.address).frames, call);
  REQUIRE(!known.empty());
  CHECK(std::equal(known.begin(), known.end(), call.callers.begin()));
}

TEST_CASE("a chain from frame pointers ends at the first function without one", "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string build = GENERATE("gcc", "pointers");
  CAPTURE(build);
  std::string output;
  SECTION("in a live run") {
    output = record_chains({"--call-graph", "fp"}, {calls_workload(build)}).out;
  }
  SECTION("where -g cannot afford copies") {
    output = record_chains({"-g", "--path", "mmap"}, {calls_workload(build)}).out;
  }
  SECTION("in a recording that was stored unchecked") {
    output =
        record_chains({"-g", "--consumers", "2", "-o", "raw.data"}, {calls_workload(build)}).out;
    succeed(addrtop_cli + Arguments{"record", "--replay", "raw.data"});
  }
  SECTION("in a perf.data file") {
    SKIP_UNLESS(shell("perf --version").status == 0, "perf is not installed");
    output = succeed({"perf", "record", "-q", "-N", "--buildid-all", "-e", "page-faults", "-c", "1",
                      "-d", "-g", calls_workload(build)})
                 .out;
    succeed(addrtop_cli + Arguments{"record", "--replay", "perf.data"});
  }
  check_linked_calls(output, build == "pointers");
}

TEST_CASE("unwound chains stay whole in an exported perf.data file", "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished run = record_unwound({"--source", "faults"}, {calls_workload("gcc")});
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "exported"});
  succeed(addrtop_cli + Arguments{"record", "--replay", "exported"});
  const KnownCall call = known_calls(run.out).at("plain");
  CHECK(true_callers(chain_at(stored_chains(), call.address), call) == call.callers.size());
}

#if defined(__x86_64__)
TEST_CASE("a chain leads out of generated code only by that code's own frame", "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string name = GENERATE("app", "node");
  CAPTURE(name);
  std::filesystem::copy_file(calls_workload("pointers"), name);
  const auto calls = known_calls(record_chains({"-g"}, {"./" + name, "jit"}).out);
  const auto chains = stored_chains();
  // The workload does not know the return address of the generated code.
  const KnownCall& linked = calls.at("linked");
  const Addresses frames = chain_at(chains, linked.address).frames;
  CHECK(known_part(frames, linked) == linked.callers);
  CHECK(frames.at(3) == linked.callers[1]);
  CHECK(true_callers(chain_at(chains, calls.at("unlinked").address), calls.at("unlinked")) == 1);
}

TEST_CASE("without a copy of the stack, a chain shows where generated code may hide a caller",
          "[unwind]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  std::filesystem::copy_file(calls_workload("pointers"), "node");
  const KnownCall call =
      known_calls(record_chains({"--call-graph", "fp"}, {"./node", "jit"}).out).at("prologue");
  const Arguments tracing =
      addrtop_cli +
      Arguments{"trace",   "-i", "addrtop.data", "--filter", "addr == " + hex(call.address),
                "--fields"};
  const Addresses frames = chain_at(stored_chains(), call.address).frames;
  REQUIRE(frames.size() > 2);
  CHECK(frames[2] == call.callers[0]);
  CHECK_THAT(succeed(tracing + Arguments{"callchain"}).out, contains("[unsure]"));
  CHECK_THAT(succeed(tracing + Arguments{"caller"}).out,
             !contains("main") && !contains("[unsure]"));
  CHECK_THAT(succeed(addrtop_cli + Arguments{"export", "--format", "folded"}).out,
             contains("main;[unsure];"));
}
#endif

TEST_CASE("a stripped Go program has the chains that its runtime gives", "[unwind]") {
  NEEDS_ROOT();
  SKIP_UNLESS(std::filesystem::exists(calls_workload("go")), "Go is not installed");
  const ScratchFolder folder;
  const bool has_copy = GENERATE(true, false);
  CAPTURE(has_copy);
  const auto calls = known_calls(
      record_chains({"--call-graph", has_copy ? "auto" : "fp"}, {calls_workload("go")}).out);
  const auto chains = stored_chains();
  const KnownCall& deep = calls.at("deep");
  CHECK(true_callers(chain_at(chains, deep.address), deep) == deep.callers.size());
  CHECK_FALSE(chain_at(chains, deep.address).is_broken);

  // The function that faults has no frame, and its caller is not among the known ones.
  const KnownCall& frameless = calls.at("frameless");
  StoredChain chain = chain_at(chains, frameless.address);
  REQUIRE((chain.frames.size() > 1) == has_copy);
  if (!has_copy) return;
  chain.frames.erase(chain.frames.begin());
  CHECK(true_callers(chain, frameless) >= 1);
}
