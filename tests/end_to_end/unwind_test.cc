#include <filesystem>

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

void check_known_calls(const std::string& output, bool has_vdso = true) {
  const auto chains = stored_chains();
  const auto calls = known_calls(output);
  REQUIRE(calls.size() == 9);
  for (const auto& named : calls) {
    const std::string& scene = named.first;
    const KnownCall& call = named.second;
    if (scene == "vdso" && !has_vdso) continue;
    const StoredChain chain = chain_at(chains, call.address);
    CAPTURE(scene, chain.frames);
    CHECK(chain.is_broken == (scene == "too-large"));
    CHECK(chain.has_kernel_frames == (scene == "kernel"));
    if (scene == "too-large") {
      CHECK(Addresses(chain.frames.begin() + 1, chain.frames.end()) == Addresses{call.callers[0]});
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

Finished record_unwound(const Arguments& flags, const Arguments& program) {
  return succeed(addrtop_cli + Arguments{"record", "--call-graph", "dwarf", "--ring-size", "16M"} +
                 flags + Arguments{"--"} + program);
}

}  // namespace

TEST_CASE("stacks without frame pointers are unwound", "[unwind][live]") {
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
