// Whole processor traces in perf.data: real captures, and traces encoded from stepping through a
// program.
#include <linux/perf_event.h>

#include <random>
#include <regex>

#include "support/traced_runs.h"

using namespace test;

namespace {

using TraceKind = TraceFile::Kind;

const SteppedRun& x86_run() {
  static const SteppedRun stepped = step_x86(branchy);
  return stepped;
}

const SteppedRun& arm64_run() {
  static const SteppedRun stepped = step_arm64(branchy + "-arm64");
  return stepped;
}

struct TraceCase {
  explicit TraceCase(TraceKind chosen) : kind(chosen) {
    if (kind == TraceKind::pt) encoded = encode_pt(stepped.instructions);
    if (kind == TraceKind::bts) encoded = encode_bts(stepped.instructions);
    if (kind >= TraceKind::etm) encoded = encode_etm(stepped.instructions, TraceFile::pid);
    if (kind == TraceKind::etm) encoded.bytes = in_frames(encoded.bytes, TraceFile::etm_id);
  }

  [[nodiscard]] std::string file(const std::string& bytes) const {
    return TraceFile({kind}, stepped.code).trace(bytes).file();
  }

  TraceKind kind;
  const SteppedRun& stepped = kind >= TraceKind::etm ? arm64_run() : x86_run();
  EncodedTrace encoded;
};

std::vector<Edge> traced_edges(const Arguments& input = {"-i", "perf.data"}) {
  std::vector<Edge> edges;
  for (const Row& row : trace("branches", input))
    edges.push_back(edges_in(row.at("branches")).at(0));
  return edges;
}

std::vector<Edge> edges_by_perf() {
  std::vector<Edge> edges;
  for (const std::string& line :
       split(succeed({"perf", "script", "-f", "-i", "perf.data", "--itrace=b", "-F", "hw:ip,addr"})
                 .out,
             '\n')) {
    std::istringstream words(line);
    std::string arrow;
    words >> std::hex >> edges.emplace_back().first >> arrow >> edges.back().second;
  }
  return edges;
}

void check_same_edges(const std::vector<Edge>& found, const std::vector<Edge>& expected) {
  const auto [ours, theirs] =
      std::mismatch(found.begin(), found.end(), expected.begin(), expected.end());
  INFO("branch " << ours - found.begin() << " of " << expected.size());
  if (ours != found.end() && theirs != expected.end())
    CHECK(hex(ours->first) + " " + hex(ours->second) ==
          hex(theirs->first) + " " + hex(theirs->second));
  CHECK(found.size() == expected.size());
}

// Whether each of `found` is among `all`, in their order. An end that was not found fits any.
bool are_among(const std::vector<Edge>& found, const std::vector<Edge>& all) {
  auto next = all.begin();
  return std::ranges::all_of(found, [&](const Edge& edge) {
    next = std::find_if(next, all.end(), [&edge](const Edge& known) {
      return (edge.first == 0 || edge.first == known.first) &&
             (edge.second == 0 || edge.second == known.second);
    });
    return next != all.end() && (++next, true);
  });
}

// The matches of `pattern`, or of its group, in perf's listing of a file's packets.
std::vector<std::string> in_packets_of(const std::string& file, const std::string& pattern) {
  const std::regex wanted(pattern);
  std::vector<std::string> found;
  for (const std::string& line :
       split(succeed({"perf", "report", "-f", "-D", "-i", file}).out, '\n')) {
    // A packet's name comes after its bytes.
    const std::string end =
        line.substr(line.starts_with(".  ") ? std::min<std::size_t>(line.size(), 60) : 0);
    if (std::smatch match; std::regex_search(end, match, wanted))
      found.push_back(match[match.size() - 1]);
  }
  return found;
}

std::size_t count_letter(const std::vector<std::string>& texts, char letter) {
  std::size_t count = 0;
  for (const std::string& text : texts)
    count += static_cast<std::size_t>(std::ranges::count(text, letter));
  return count;
}

}  // namespace

TEST_CASE("each kind of trace decodes to the branches that single steps took", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const TraceCase given(GENERATE(TraceKind::pt, TraceKind::bts, TraceKind::etm, TraceKind::ete));
  CAPTURE(given.kind);
  REQUIRE(given.stepped.out == "0 to 111\n");
  write_file("perf.data", given.file(given.encoded.bytes));
  check_same_edges(traced_edges(), given.encoded.edges);

  // The sequences from 1 to 32 have 552 steps, 166 of them from an odd number.
  const json result = report({"-i", "perf.data", "--by", "function"});
  CHECK_THAT(result["warnings"].dump(), !contains("perf.data"));
  CHECK(result["totals"]["lost"] == 0);
  std::map<std::string, std::uint64_t> counts;
  for (const json& row : result["rows"]) counts[row["function"].dump()] = row["samples"];
  CHECK(counts["\"halve\""] == 386);
  CHECK(counts["\"triple\""] == 166);

  const json branches =
      json::parse(succeed(addrtop_cli + Arguments{"report", "-i", "perf.data", "--branches",
                                                  "--top", "0", "--format", "json"})
                      .out);
  const auto back = std::ranges::find_if(
      branches["rows"], [](const json& row) { return row["from_function"] == "triple"; });
  REQUIRE(back != branches["rows"].end());
  CHECK(json{back->at("count"), back->at("to_function")} == json{166, "collatz"});
  CHECK_THAT(back->at("from_srcline").get<std::string>(), contains("branchy.cc:"));
  CHECK_THAT(
      succeed(addrtop_cli + Arguments{"trace", "-i", "perf.data", "--filter", "function == triple"})
          .out,
      contains(") -> collatz (branchy.cc:"));
}

TEST_CASE("Intel PT decodes as perf decodes it, whatever the CPU's habits", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const PtHabits habits =
      GENERATE(PtHabits{.interrupt_every = 997}, PtHabits{.compresses_returns = false},
               PtHabits{.defers_targets = true});
  const EncodedTrace encoded = encode_pt(x86_run().instructions, habits);
  TraceFile file({.compresses_returns = habits.compresses_returns}, x86_run().code);
  write_file("perf.data", TraceFile(file).trace(encoded.bytes).file());
  // perf does not expect deferred targets.
  if (!habits.defers_targets) check_same_edges(edges_by_perf(), encoded.edges);
  // Chunks end inside packets, and are padded.
  write_file("perf.data", file.trace(encoded.bytes, 0, 1001).file());
  check_same_edges(traced_edges(), encoded.edges);
}

TEST_CASE("in missing code a trace gives what its packets tell, and counts the rest as lost",
          "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  std::vector<MappedCode> code = x86_run().code;
  const auto libc = std::ranges::find_if(
      code, [](const MappedCode& each) { return each.path.ends_with("/libc.so.6"); });
  REQUIRE(libc != code.end());
  // The file at that path is then another build.
  libc->build_id[0] = static_cast<char>(~libc->build_id[0]);

  std::vector<Edge> expected{{0, x86_run().instructions[0].ip}};
  std::uint64_t lost = 0;
  for (const Executed& each : x86_run().instructions) {
    const bool is_missing = each.ip >= libc->start && each.ip < libc->end;
    const bool is_call_out = each.kind == Executed::Kind::system_call;
    if (each.is_taken() && !is_missing) expected.emplace_back(each.ip, is_call_out ? 0 : each.next);
    if ((is_missing && each.is_indirect()) || (is_call_out && each.next != 0))
      expected.emplace_back(0, each.next);
    if (is_missing && each.is_taken() && (each.kind == Executed::Kind::condition || is_call_out))
      ++lost;
  }
  write_file("perf.data",
             TraceFile({.compresses_returns = false}, code)
                 .trace(encode_pt(x86_run().instructions, {.compresses_returns = false}).bytes)
                 .file());
  check_same_edges(traced_edges(), expected);
  const json result = report({"-i", "perf.data"});
  CHECK(result["totals"]["lost"] == lost);
  CHECK_THAT(result["warnings"].dump(), contains("code that is missing (" + libc->path + ")"));
}

TEST_CASE("overflows and gaps of a trace are counted, and make up no branch", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const std::span instructions(x86_run().instructions);
  const EncodedTrace first = encode_pt(instructions.first(20'000), {.overflow_at = 5000});
  const EncodedTrace second = encode_pt(instructions.subspan(30'000));
  write_file("perf.data",
             TraceFile({}, x86_run().code)
                 .trace(first.bytes.substr(0, first.bytes.size() - 3), PERF_AUX_FLAG_TRUNCATED)
                 .trace(second.bytes)
                 .file());
  std::vector<Edge> all = first.edges;
  all.insert(all.end(), second.edges.begin(), second.edges.end());
  const std::vector<Edge> found = traced_edges();
  CHECK(are_among(found, all));
  CHECK(found.size() + 20 > all.size());
  const std::string warnings = report({"-i", "perf.data"})["warnings"].dump();
  CHECK_THAT(warnings, contains("overflowed 1 time") && contains("buffer was full 1 time") &&
                           !contains("damaged"));
}

TEST_CASE("a trace keeps its task, however many switches there are round it", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const EncodedTrace encoded = encode_pt(x86_run().instructions);
  TraceFile file({}, x86_run().code);
  // The trace has its first timestamp before the switch to its task is noted.
  file.switch_at(first_trace_time, true)
      .switch_at(first_trace_time + 150, false)
      .trace(encoded.bytes);
  for (std::uint64_t turn = 0; turn < 140'000; ++turn)
    file.switch_at(2 * first_trace_time + turn, turn % 2 == 0);
  write_file("perf.data", file.file());
  check_same_edges(traced_edges(), encoded.edges);
}

TEST_CASE("snapshots that overlap count each branch once", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const EncodedTrace encoded = encode_pt(x86_run().instructions);
  const std::size_t third = encoded.bytes.size() / 3;
  write_file("perf.data", TraceFile({.is_of_snapshots = true}, x86_run().code)
                              .trace(encoded.bytes.substr(0, 2 * third))
                              .trace(encoded.bytes.substr(third))
                              .file());
  check_same_edges(traced_edges(), encoded.edges);
}

TEST_CASE("a trace that is cut short or damaged gives a warning, and what is left", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  const TraceCase given(GENERATE(TraceKind::pt, TraceKind::bts, TraceKind::etm, TraceKind::ete));
  CAPTURE(given.kind);
  const std::string& whole = given.encoded.bytes;
  const std::string file = given.file(whole);
  write_file("perf.data", file.substr(0, file.size() - whole.size() / 2 - 5));
  CHECK_THAT(report({"-i", "perf.data", "--by", "pid"})["warnings"].dump(), contains("cut short"));
  const std::vector<Edge> start = traced_edges();
  CHECK(start.size() > given.encoded.edges.size() / 4);
  CHECK(are_among(start, given.encoded.edges));

  // BTS has no packets that could be told from others, and so only its size shows damage.
  std::string damaged = whole;
  damaged.replace(whole.size() / 32 * 16, 16, given.kind == TraceKind::bts ? 8 : 16,
                  given.kind == TraceKind::pt ? '\2' : '\x8c');
  write_file("perf.data", given.file(damaged));
  CHECK_THAT(report({"-i", "perf.data", "--by", "pid"})["warnings"].dump(), contains("damaged"));

  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  damaged = whole;
  const std::size_t half = whole.size() / 2;
  for (int count = 0; count < 300; ++count)
    damaged[half + random() % half] = static_cast<char>(random());
  write_file("perf.data", given.file(damaged));
  CHECK(report({"-i", "perf.data", "--by", "pid"})["totals"]["kept"] >
        given.encoded.edges.size() / 4);
}

TEST_CASE("without its library a trace is refused with the fix, and doctor says so", "[trace]") {
  NEEDS_X86();
  const ScratchFolder folder;
  write_file("libipt.so.2", "");
  write_file("libopencsd_c_api.so.1", "");
  const Arguments without = Arguments{"env", "LD_LIBRARY_PATH=."} + addrtop_cli;
  for (const auto& [kind, library] :
       {std::pair{TraceKind::pt, "libipt"}, {TraceKind::etm, "OpenCSD"}}) {
    write_file("perf.data", TraceFile({kind}, {}).file());
    const Finished refused = run(without + Arguments{"report", "-i", "perf.data"});
    CHECK(refused.status == 1);
    CHECK_THAT(refused.err, contains(std::string("needs ") + library) && contains("install it"));
  }
  const Arguments doctor{"doctor", "--format", "json"};
  CHECK(json::parse(succeed(without + doctor).out)["traces"]["libipt"]["available"] == false);
  const json traces = json::parse(succeed(addrtop_cli + doctor).out)["traces"];
  CHECK(json{traces["libipt"]["available"], traces["opencsd"]["available"]} == json{true, true});
}

TEST_CASE("a real Intel PT without its binaries gives what perf finds in it", "[trace]") {
  NEEDS_CAPTURES();
  NEEDS_X86();
  const std::string file = capture("intel-pt-skylake.perf.data");
  CHECK_THAT(report({"-i", file})["warnings"].dump(), contains("read with --branches"));

  const std::vector<Row> rows = trace("pid,cpu,time,branches", {"-i", file, "--branches"});
  CHECK(rows.size() == in_packets_of(file, " TIP( |\\.PG)").size());
  const json totals = json::parse(
      succeed(addrtop_cli + Arguments{"report", "-i", file, "--branches", "--format", "json"})
          .out)["totals"];
  CHECK(totals["lost"] == count_letter(in_packets_of(file, " TNT ([TN]+)"), 'T'));

  // perf takes up the flow only here and there, but then has the same task, time and target.
  std::multimap<std::uint64_t, const Row*> by_address;
  for (const Row& row : rows) {
    const auto [from, to] = edges_in(row.at("branches")).at(0);
    by_address.emplace(from, &row);
    by_address.emplace(to, &row);
  }
  const std::regex branch(R"( *(\d+) +\[(\d+)\] +(\d+)\.(\d+): +\w+ => +(\w+))");
  std::size_t same = 0;
  std::size_t other = 0;
  for (const std::string& line : split(succeed({"perf", "script", "-f", "-i", file, "--itrace=b",
                                                "--ns", "-F", "pid,cpu,time,ip,addr"})
                                           .out,
                                       '\n')) {
    std::smatch match;
    if (!std::regex_search(line, match, branch) || match[5] == "0") continue;
    const auto [first, last] = by_address.equal_range(number("0x" + match[5].str()));
    const auto time = static_cast<std::int64_t>(std::stoull(match[3].str() + match[4].str()));
    ++(std::any_of(first, last,
                   [&](const auto& entry) {
                     const Row& row = *entry.second;
                     return row.at("pid") == match[1] &&
                            number(row.at("cpu")) == std::stoull(match[2]) &&
                            std::abs(static_cast<std::int64_t>(number(row.at("time"))) - time) <
                                2000;
                   })
           ? same
           : other);
  }
  CHECK(same > 500);
  // perf also lists each place at which decoding can start, which is no branch.
  CHECK(other <= in_packets_of(file, " PSBEND").size());
}

TEST_CASE("a real ETM trace without its binaries gives the addresses that perf finds in it",
          "[trace]") {
  NEEDS_CAPTURES();
  const std::string file = capture("coresight-etm-simpleperf.perf.data");
  std::vector<Edge> expected;
  for (const std::string& address : in_packets_of(file, "Addr=(0x\\w+)"))
    expected.emplace_back(0, number(address));
  REQUIRE(!expected.empty());
  check_same_edges(traced_edges({"-i", file}), expected);
  const json result = report({"-i", file, "--by", "comm,pid,cpu"});
  CHECK(json{result["rows"][0]["comm"], result["rows"][0]["pid"], result["rows"][0]["cpu"]} ==
        json{"etm_test_loop", 0x4353, 7});
  // Each start of the trace is a branch without an atom.
  CHECK(result["totals"]["seen"] == count_letter(in_packets_of(file, "I_ATOM.*; ([EN]+)"), 'E') +
                                        in_packets_of(file, "I_TRACE_ON").size());
}
