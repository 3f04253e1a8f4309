#pragma once

#include <cstring>
#include <sstream>

#include "decode/function_code.h"
#include "decode/recipe_writer.h"
#include "model/vocabulary.h"
#include "support/catch.h"
#include "support/process.h"

// For the tests of the timer's decoder. The encodings come from clang's assembler, and the expected
// addresses from the instructions' text.
namespace test::decoding {

using namespace addrtop;
using namespace addrtop::decode;

constexpr u64 code_base = 0x400000;
constexpr u64 kernel_half = 0xffff'ffff'8000'0000;

struct Assembled {
  std::vector<u8> bytes;
  u64 here;  // the address of the label of that name
};

// One for each of `sources`, which may use the local labels 1 to 6.
inline std::vector<Assembled> assemble(const std::string& target,
                                       const std::vector<std::string>& sources) {
  const test::ScratchFolder folder;
  constexpr std::size_t slot = 256;
  std::string text = target == "aarch64" ? ".arch armv8.4-a+sve\n" : ".intel_syntax noprefix\n";
  for (std::string source : sources) {
    source.replace(source.find("here:"), 5, "8:");
    text += ".long 8f - 7f, 9f - 7f\n7: " + source + "\n9:\n.balign " + std::to_string(slot) + "\n";
  }
  test::write_file("code.s", text);
  const auto assembled =
      test::shell("clang --target=" + target + "-linux-gnu -c code.s && objcopy -I elf" +
                  (target == "i386" ? "32" : "64") + "-little -O binary -j .text code.o code.bin");
  INFO(assembled.err);
  REQUIRE(assembled.status == 0);
  const std::string all = test::read_file("code.bin");
  REQUIRE(all.size() == slot * sources.size());
  std::vector<Assembled> results;
  for (const char* next = all.data(); results.size() < sources.size(); next += slot) {
    std::array<u32, 2> here_and_size{};
    std::memcpy(&here_and_size, next, sizeof here_and_size);
    results.push_back({{next + 8, next + 8 + here_and_size[1]}, code_base + here_and_size[0]});
  }
  return results;
}

// Register N of perf's numbering holds (N + 1) * 0x10000, but for the two that test the upper half.
inline at_machine machine_at(u64 ip, u32 conditions) {
  at_machine machine{};
  for (u64 number = 0; number < AT_REGISTER_IP; ++number)
    machine.registers[number] = (number + 1) << 16;
  machine.registers[20] = 0x5'ffff'fffe;          // r12 and x20
  machine.registers[21] = 0x2a00'0000'0000'1000;  // r13 and x21
  machine.registers[AT_REGISTER_IP] = ip;
  machine.registers[AT_REGISTER_FS] = 0x7000'0000;
  machine.conditions = conditions;
  machine.has_reread = 1;
  return machine;
}

// As in "exact load 8 at 0x20008 by +4", which ends with the instruction's place in the code.
// Memory that is read again holds its own address, plus 2^32 + 2^31.
inline std::string describe_following(const Ways& ways, at_machine machine) {
  at_recipe recipe{};
  recipe.ways = ways;
  at_make_cut(&ways.cut, &machine);
  for (int i = AT_MOST_REREADS - 1; i >= 0; --i) {
    if (ways.reread_widths[i] == 0) continue;
    const u64 word = at_address_of(&ways.rereads[i], 0, &machine) + 0x1'8000'0000;
    machine.registers[AT_REGISTER_REREAD + i] = word & ~u64{0} >> (64 - 8 * ways.reread_widths[i]);
  }
  Sample sample{};
  sample.ip = machine.registers[AT_REGISTER_IP];
  at_follow_recipe(&recipe, &machine, &sample);
  std::ostringstream text;
  text << word_for(recovery_words, u64{1} << at_recovery_of(&sample));
  constexpr std::array operations{"", " load", " store", " load+store", " prefetch"};
  text << operations.at(sample.op);
  if (at_width_of(&sample) != 0) text << ' ' << at_width_of(&sample);
  if (has(sample, AT_HAS_ADDR)) text << " at 0x" << std::hex << sample.addr << std::dec;
  text << " by +" << sample.ip % code_base;
  return text.str();
}

struct DecodingCase {
  std::string source;
  std::string expected;
  u32 conditions = 0;
};

inline void check_decoding(Isa isa, const std::string& target,
                           const std::vector<DecodingCase>& cases, Mode mode = Mode::user) {
  std::vector<std::string> sources;
  sources.reserve(cases.size());
  for (const DecodingCase& each : cases) {
    const bool has_label = each.source.find("here:") != std::string::npos;
    sources.push_back(each.source + (has_label ? "" : "; here:") + " ; ret");
  }
  const std::vector<Assembled> assembled = assemble(target, sources);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    INFO(cases[i].source);
    const auto& [bytes, here] = assembled[i];
    const u64 side = mode == Mode::kernel ? kernel_half : 0;
    const Ways ways = ways_to(FunctionCode(isa, side + code_base, bytes), side + here, mode);
    CHECK(describe_following(ways, machine_at(side + here, cases[i].conditions)) ==
          cases[i].expected);
  }
}

}  // namespace test::decoding
