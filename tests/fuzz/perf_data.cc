#include "support/perf_data.h"

#include "fuzz/file_questions.h"
#include "fuzz/target.h"
#include "support/spe_data.h"
#include "support/trace_file.h"

namespace fuzz {
namespace {

using namespace addrtop;

void run_perf_data(std::string_view input) {
  const auto question = take<u8>(input);
  ask(question, input);
}

test::SpeFile spe_file_of(const std::vector<std::string>& chunks, u64 midr = test::neoverse_n1) {
  test::SpeFile file({midr});
  file.comm(1, 100, 100, "main");
  for (const std::string& chunk : chunks) file.chunk(chunk).end_round();
  return file;
}

Seeds perf_data_seeds() {
  test::PerfData plain;
  plain.comm(1, 100, 100, "main", true).mapping(2, 100, 0x400000, 0x4000, "heap").fork(3, 100, 101);
  plain.sample({.time = 4, .addr = 0x402000, .weight = 30, .data_src = 0x68100142}).end_round();
  plain.sample({.time = 5, .tid = 101, .chain = {PERF_CONTEXT_USER, 0x401000, 0x401100}});
  plain.lost(2).lost_samples(6, 1);
  const test::SpeFile spe = spe_file_of({test::spe_bytes(test::varied_spe_records(4))});
  require(ask(through_pipe, plain.pipe()).value().kept == 2, "the seed can be read");

  using Kind = test::Executed::Kind;
  const std::string pt =
      test::encode_pt(std::array<test::Executed, 2>{{{Kind::condition, 0x1000, 0x1100, 0x1002},
                                                     {Kind::back, 0x1100, 0x2000}}})
          .bytes;
  const std::string traced =
      test::TraceFile({}, {}).trace(pt + pt, PERF_AUX_FLAG_TRUNCATED, 50).file();
  const std::string sampled = test::TraceFile({.has_samples = true}, {}).sample(0x2000, pt).file();

  Seeds seeds;
  for (const std::string& file : {plain.file(), plain.pipe(), spe.file(), spe.pipe(), traced,
                                  sampled, test::PerfData(plain).compress(81, 64).file(),
                                  test::PerfData(plain).compress(83, 64).pipe()}) {
    seeds.insert(seeds.end(), {'\0' + file, static_cast<char>(through_pipe) + file});
  }
  for (std::size_t question = 1; question < question_count(); ++question)
    seeds.push_back(static_cast<char>(question) + plain.pipe());
  return seeds;
}

// The question, the core, where the packets are cut in two, and the packets.
void run_spe(std::string_view input) {
  const auto question = take<u8>(input);
  const u64 midr =
      std::array{test::neoverse_n1, test::ampere_one, test::unknown_core}[take<u8>(input) % 3];
  // perf pads a chunk to whole words.
  const std::size_t wanted_cut = take<u8>(input);
  const std::size_t cut = std::min(wanted_cut, input.size() / 8) * 8;
  const std::string packets(input);
  const auto whole = ask(question, spe_file_of({packets}, midr).pipe());
  const auto in_two =
      ask(question, spe_file_of({packets.substr(0, cut), packets.substr(cut)}, midr).file());
  if (!whole || !in_two) return;
  require(whole->seen() <= packets.size(), "a record takes at least a byte");
  require(whole->kept == in_two->kept && whole->seen() == in_two->seen(),
          "the totals do not depend on where a chunk ends");
}

Seeds spe_seeds() {
  std::vector<test::SpeRecord> records = test::varied_spe_records(6);
  records[0].context = 100;
  records[1].has_vendor_packets = true;
  const std::string packets = test::spe_bytes(records);
  require(ask(0, spe_file_of({packets}).file()).value().seen() == 6, "the seed can be read");
  Seeds seeds;
  for (std::size_t question = 0; question < question_count(); ++question)
    seeds.push_back(std::string(3, static_cast<char>(question)) + packets);
  return seeds;
}

}  // namespace

Target perf_data_target() { return {run_perf_data, perf_data_seeds, 8192, 1000}; }
Target spe_target() { return {run_spe, spe_seeds, 2048, 500}; }

}  // namespace fuzz
