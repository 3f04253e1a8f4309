// Arm SPE data inside perf.data files. All of it is generated, apart from the published excerpts.
#include <sstream>

#include "support/addrtop.h"
#include "support/perf_data.h"
#include "support/spe_data.h"

using namespace test;

namespace {

using Lines = std::vector<std::string>;
const Arguments from_file{"-i", "spe.data"};

// The cells of each sample, with spaces between them.
Lines traced(const SpeFile& file, const std::string& fields) {
  write_file("spe.data", file.file());
  Lines lines;
  for (const Row& row : trace(fields, from_file)) {
    std::string line;
    for (const std::string& field : split(fields, ',')) {
      line += (line.empty() ? "" : " ") + (row.at(field).empty() ? "-" : row.at(field));
    }
    lines.push_back(line);
  }
  return lines;
}

std::string load_at(std::uint64_t tick, std::optional<std::uint32_t> context = {}) {
  return SpeRecord{.context = context, .tick = first_tick + tick}.bytes();
}

std::uint64_t at(std::uint64_t tick) { return ns_of_tick(first_tick + tick); }

void check_against_perf(std::uint64_t midr, std::size_t count) {
  const ScratchFolder folder;
  const auto records = varied_spe_records(count);
  SpeFile file({midr});
  write_file("spe.data", file.comm(0, 7, 7, "main").chunk(spe_bytes(records), no_id, 7).file());
  const auto ours = trace("ip,addr,latency,data_src,time", from_file);
  REQUIRE(std::ssize(ours) == std::ranges::count_if(records, &SpeRecord::is_access));

  const auto script = succeed({"perf", "script", "-f", "-i", "spe.data", "--itrace=M", "--ns", "-F",
                               "time,event,ip,addr,data_src,weight"});
  const Lines lines = split(script.out, '\n');
  REQUIRE(lines.size() == ours.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    // Time, event, address, data_src and its meaning in words, weight, ip.
    std::istringstream in(lines[i]);
    const Lines words(std::istream_iterator<std::string>(in), {});
    std::string time = words.at(0);
    std::erase_if(time, [](char letter) { return letter == '.' || letter == ':'; });
    const std::string& weight = words.at(words.size() - 2);
    Row perfs{{"time", time},
              {"addr", "0x" + words.at(2)},
              {"data_src", "0x" + words.at(3)},
              {"latency", weight == "0" ? "" : weight},
              {"ip", "0x" + words.back()}};
    // Versions of perf differ on the level of a remote access.
    const std::uint64_t data_src = number(ours[i].at("data_src"));
    const std::uint64_t levels = std::uint64_t{0x3fff} << 5 | std::uint64_t{0x1f} << 33;
    if ((data_src >> 37 & 1) != 0 && ((data_src ^ number(perfs["data_src"])) & ~levels) == 0) {
      perfs["data_src"] = hex(data_src);
    }
    if (ours[i] != perfs) REQUIRE(json(ours[i]) == json(perfs));
  }
}

}  // namespace

TEST_CASE("SPE: the published load reads as perf reads it") {
  NEEDS_CAPTURES();
  const Arguments input{"-i", capture("spe-load-branch-el2.wrapped.perf.data")};
  const Row perfs = parse_table(read_file(capture("spe-load-branch-el2.events.tsv")), '\t').back();
  CHECK(trace("ip,addr,latency,data_src", input) ==
        std::vector<Row>{{{"ip", perfs.at("ip")},
                          {"addr", perfs.at("addr")},
                          {"latency", perfs.at("weight")},
                          {"data_src", perfs.at("data_src")}}});
  const json result = report(input);
  CHECK(result["totals"] == json{{"seen", 2}, {"filtered", 1}, {"kept", 1}, {"lost", 0}});
  CHECK(result["source"] == "spe");
  CHECK(result["latency_unit"] == "cycles");
}

TEST_CASE("SPE: generated records read as perf script reads them") {
  check_against_perf(neoverse_n1, 100'000);
  check_against_perf(unknown_core, 5'000);
}

TEST_CASE("SPE: each CPU's data sources are those of its core") {
  const ScratchFolder folder;
  SpeFile file({neoverse_n1, ampere_one, unknown_core}, 3);
  std::uint64_t tick = first_tick;
  for (std::uint32_t cpu = 0; cpu < 3; ++cpu) {
    for (const std::uint8_t source : std::array<std::uint8_t, 3>{0x0, 0x7, 0x8}) {
      file.chunk(SpeRecord{.events = 0x30e, .source = source, .tick = ++tick}.bytes(), cpu);
    }
  }
  CHECK(traced(file, "cpu,level") == Lines{"0 L1", "0 L3-miss", "0 L2", "1 L2", "1 RAM", "1 L1",
                                           "2 L3-miss", "2 L3-miss", "2 L3-miss"});
}

TEST_CASE("SPE: a record may be split between chunks at any byte") {
  const ScratchFolder folder;
  const std::string record = SpeRecord{.tick = first_tick, .has_vendor_packets = true}.bytes();
  SpeFile file({neoverse_n1}, 2);
  for (std::size_t cut = 1; cut < record.size(); ++cut) {
    file.chunk(record.substr(0, cut)).chunk(record, 1).end_round().chunk(record.substr(cut));
  }
  CHECK(traced(file, "time,ip,addr,latency,period") ==
        Lines(2 * (record.size() - 1), std::to_string(at(0)) + " 0x401000 0x10000 10 4096"));
}

TEST_CASE("SPE: a damaged record is lost, and the others are kept") {
  const ScratchFolder folder;
  const auto load = [](std::uint64_t addr) { return SpeRecord{.addr = addr}.bytes(); };
  std::string bad_header = load(0x0101);  // its payload then looks like two ends
  bad_header[bad_header.find('\xb2')] = '\xff';
  const std::string without_end = load(0x22).substr(0, 11);
  SpeFile file;
  file.chunk(load(0x10) + bad_header + load(0x20) + without_end + load(0x30) + "\xee" + load(0x33) +
             load(0x40));
  for (const std::uint64_t flags : {1U, 5U, 8U, 8U, 8U}) {
    file.side(PERF_RECORD_AUX, 0, bytes_of(std::uint64_t{0}, std::uint64_t{0}, flags), 1);
  }
  CHECK(traced(file, "addr") == Lines{"0x10", "0x20", "0x30", "0x40"});
  const json result = report(from_file);
  CHECK(result["totals"] == json{{"seen", 7}, {"filtered", 0}, {"kept", 4}, {"lost", 3}});
  CHECK(result["complete"] == false);
  const std::string warnings = succeed(addrtop_cli + Arguments{"report"} + from_file).err;
  CHECK_THAT(warnings, contains("2 damaged SPE packets; 3 records"));
  CHECK_THAT(warnings, contains("full 2 times"));
  CHECK_THAT(warnings, contains("1 SPE chunk whose last record is partial"));
  CHECK_THAT(warnings, contains("3 SPE chunks with collisions"));
}

TEST_CASE("SPE: a file that ends inside a chunk keeps the records before") {
  const ScratchFolder folder;
  const std::string whole = SpeFile().chunk(load_at(1) + load_at(2) + load_at(3)).pipe();
  write_file("spe.data", whole.substr(0, whole.size() - 20));
  const json result = report(from_file);
  CHECK(result["totals"] == json{{"seen", 3}, {"filtered", 0}, {"kept", 2}, {"lost", 1}});
  CHECK(result["complete"] == false);
}

TEST_CASE("SPE: a short counter's timestamps wrap") {
  const ScratchFolder folder;
  SpeFile file;
  file.short_counter(first_tick - 5, 0xffffffff).chunk(SpeRecord{.tick = 9}.bytes());
  CHECK(traced(file, "time") == Lines{std::to_string(at(9))});
}

TEST_CASE("SPE: samples find their threads") {
  const ScratchFolder folder;
  constexpr std::uint16_t out = PERF_RECORD_MISC_SWITCH_OUT;
  SpeFile file;
  file.comm(0, 10, 11, "first").comm(0, 20, 21, "second");

  SECTION("by context packet, then by the thread whose buffer it is") {
    file.chunk(load_at(1, 21) + load_at(2) + load_at(3, 99), no_id, 11);
    CHECK(traced(file, "pid,tid,cpu") == Lines{"20 21 -", "10 11 -", "- 99 -"});
  }
  SECTION("by a CPU's switches, which may come after the data") {
    file.chunk(load_at(5) + load_at(10) + load_at(25) + load_at(26, 11) + load_at(35), 0, 11);
    file.end_round().side(PERF_RECORD_ITRACE_START, 0, bytes_of(10, 11), at(10));
    file.side(PERF_RECORD_SWITCH_CPU_WIDE, out, bytes_of(20, 21), at(20), 0, 10, 11);
    file.side(PERF_RECORD_SWITCH_CPU_WIDE, 0, bytes_of(70, 71), at(22), 1, 80, 81);
    file.side(PERF_RECORD_SWITCH_CPU_WIDE, 0, bytes_of(20, 21), at(30), 0, 30, 31).end_round();
    CHECK(traced(file, "pid,tid") == Lines{"- -", "10 11", "20 21", "10 11", "30 31"});
  }
  SECTION("by a task's switches, unless some were lost") {
    file.side(PERF_RECORD_SWITCH, 0, {}, at(10), 0, 10, 11);
    file.side(PERF_RECORD_SWITCH, out, {}, at(20), 0, 10, 11);
    file.side(PERF_RECORD_SWITCH, 0, {}, at(30), 0, 20, 21);
    file.side(PERF_RECORD_LOST, 0, bytes_of(std::uint64_t{50}, std::uint64_t{1}), at(40));
    file.chunk(load_at(15) + load_at(25) + load_at(35));
    CHECK(traced(file, "pid,tid") == Lines{"10 11", "- -", "- -"});
  }
}

TEST_CASE("SPE: a buffer that arrives late is still put in time order") {
  const ScratchFolder folder;
  SpeFile file({neoverse_n1}, 2);
  file.comm(0, 7, 7, "early").comm(at(5), 7, 7, "late");
  for (std::uint64_t tick = 10; tick < 15; ++tick) file.chunk(load_at(tick, 7)).end_round();
  file.chunk(load_at(1, 7), 1).end_round();
  CHECK(traced(file, "cpu,comm") ==
        Lines{"1 early", "0 late", "0 late", "0 late", "0 late", "0 late"});
}

TEST_CASE("SPE: a pipe and a replay give what the file gives") {
  const ScratchFolder folder;
  SpeFile file;
  file.comm(0, 7, 7, "main").chunk(spe_bytes(varied_spe_records(3000)), no_id, 7);
  write_file("spe.data", file.file());
  write_file("piped.data", file.pipe());
  const std::string fields = "time,pid,tid,ip,addr,latency,data_src,period";
  const auto expected = trace(fields, from_file);
  const Finished piped =
      shell("cat piped.data | " + addrtop_cli[0] + " trace -i - --format csv --fields " + fields);
  CHECK((parse_table(piped.out, ',') == expected));

  NEEDS_ROOT();
  succeed(addrtop_cli + Arguments{"record", "--replay", "spe.data"});
  CHECK((trace(fields) == expected));
  CHECK(report()["totals"] == report(from_file)["totals"]);
}
