// Our decoder for arm64 against objdump, on every instruction of a real C library.
#include <filesystem>
#include <random>

#include "decode/instruction.h"
#include "support/addrtop.h"
#include "workloads/patterns/arm64_text.h"

namespace test {
namespace {

using addrtop::decode::Flow;
using addrtop::decode::Instruction;
using addrtop::decode::MemoryOperand;
using known::Arm64Registers;
using known::Arm64Text;

std::uint64_t value_of_sum(const addrtop::decode::Sum& sum, const Arm64Registers& registers,
                           std::uint64_t ip) {
  using Part = addrtop::decode::Term::Part;
  std::uint64_t total = sum.constant;
  for (const addrtop::decode::Term& term : sum.terms) {
    if (term.number == addrtop::decode::no_register) continue;
    std::uint64_t value = term.number < registers.size() ? registers.at(term.number) : ip;
    if (term.part == Part::unsigned_32) value &= 0xffffffff;
    if (term.part == Part::signed_32)
      value = static_cast<std::uint64_t>(static_cast<std::int32_t>(value));
    if (term.part == Part::page) value &= ~std::uint64_t{0xfff};
    total += value * term.factor;
  }
  return total;
}

bool updates_memory(const Arm64Text& text) {
  return text.is_any_of({"cas", "swp", "ldadd", "ldclr", "ldeor", "ldset"});
}

bool stores_exclusively(const Arm64Text& text) { return text.is_any_of({"stx", "stlx"}); }

// In bytes; nothing for lists of vectors, prefetches and whole lines.
std::optional<std::uint32_t> width_in(const Arm64Text& text) {
  const std::string& data = text.operands.at(stores_exclusively(text) ? 1 : 0);
  const std::size_t size = std::string("bhsdq").find(data[0] == 'w'   ? 's'
                                                     : data[0] == 'x' ? 'd'
                                                                      : data[0]);
  if (size == std::string::npos || text.mnemonic == "dc") return {};
  const bool is_pair =
      text.is_any_of({"ldp", "stp", "ldnp", "stnp", "ldxp", "stxp", "ldaxp", "stlxp", "casp"});
  std::uint32_t each = 1U << size;
  if (text.mnemonic.ends_with('b')) each = 1;
  if (text.mnemonic.ends_with('h')) each = 2;
  if (text.mnemonic.ends_with("sw")) each = 4;
  return is_pair ? 2 * each : each;
}

Flow flow_in(const Arm64Text& text) {
  if (text.is_any_of({"b.", "cbz", "cbnz", "tbz", "tbnz"})) return Flow::branch;
  const std::map<std::string, Flow> flows{{"b", Flow::jump},
                                          {"bl", Flow::call},
                                          {"blr", Flow::call},
                                          {"br", Flow::computed_jump},
                                          {"ret", Flow::ret}};
  const auto found = flows.find(text.mnemonic);
  return found == flows.end() ? Flow::next : found->second;
}

// The operands that receive a value.
std::vector<std::string> destinations_in(const Arm64Text& text) {
  const bool only_reads = text.is_any_of({"st", "cmp", "cmn", "ccm", "tst", "ret", "gcsss1"}) &&
                          !stores_exclusively(text);
  if (text.operands.empty() || only_reads || flow_in(text) != Flow::next) return {};
  if (updates_memory(text) && !text.is_any_of({"cas"})) return {text.operands.at(1)};
  if (text.is_any_of({"ldp", "ldnp", "ldxp", "ldaxp"}))
    return {text.operands[0], text.operands.at(1)};
  return {text.operands[0]};
}

std::string fault_in_access(const Instruction& ours, const Arm64Text& text,
                            const Arm64Registers& registers, std::uint64_t ip) {
  const auto address = text.address(registers);
  if (!ours.memory || !address) return ours.memory || address ? "whether it accesses memory" : "";
  const MemoryOperand& memory = *ours.memory;
  if (value_of_sum(memory.address, registers, ip) != address) return "address";
  if (width_in(text).value_or(memory.width) != memory.width) return "width";
  if (memory.loads != (text.is_any_of({"ld"}) || updates_memory(text)) ||
      memory.stores != (text.is_any_of({"st", "dc"}) || updates_memory(text)) ||
      memory.prefetches != text.is_any_of({"prf"}))
    return "operation";
  std::optional<std::pair<unsigned, std::uint64_t>> moved;
  if (const auto& step = ours.step) {
    moved = {step->pointer, registers.at(step->from) + step->distance +
                                (step->added < registers.size() ? registers.at(step->added) : 0)};
  }
  return moved == text.write_back(registers) ? "" : "write-back";
}

// Names what the decoder has wrong; empty if nothing.
std::string fault_in(const Instruction& ours, const Arm64Text& text,
                     const Arm64Registers& registers, std::uint64_t ip) {
  if (ours.flow != flow_in(text)) return "flow";
  const bool is_direct = ours.flow != Flow::next && !text.is_any_of({"br", "blr", "ret"});
  if (is_direct && ip + static_cast<std::uint64_t>(ours.target) != text.target()) return "target";
  for (const std::string& operand : destinations_in(text)) {
    const auto number = Arm64Text::number_of(operand);
    if (number && (ours.written() >> *number & 1) == 0) return "written register";
  }
  // What it declines to tell cannot be wrong.
  if (ours.memory && ours.memory->form != MemoryOperand::Form::plain) return "";
  return fault_in_access(ours, text, registers, ip);
}

TEST_CASE("arm64: every instruction of libc is decoded as objdump reads it", "[decode]") {
  const std::string libc = "/usr/aarch64-linux-gnu/lib/libc.so.6";
  SKIP_UNLESS(std::filesystem::exists(libc), "g++-aarch64-linux-gnu is not installed");
  Arm64Registers registers{};
  std::ranges::generate(registers, std::mt19937_64(1));  // NOLINT(bugprone-random-generator-seed)
  std::size_t accesses = 0;
  std::size_t declined = 0;
  std::map<std::string, std::string> faults;  // one example for each kind and mnemonic
  for (const std::string& line :
       split(succeed({"aarch64-linux-gnu-objdump", "-d", libc}).out, '\n')) {
    // ADDRESS:<tab>WORD<space><tab>TEXT
    const std::size_t colon = line.find(":\t");
    if (colon == std::string::npos) continue;
    const auto word = static_cast<std::uint32_t>(std::stoul(line.substr(colon + 2), nullptr, 16));
    const Arm64Text text(line.substr(colon + 12));
    const Instruction ours =
        addrtop::decode::decode_arm64({reinterpret_cast<const std::uint8_t*>(&word), sizeof word})
            .value();
    if (ours.memory) ++(ours.memory->form == MemoryOperand::Form::plain ? accesses : declined);
    const std::string fault = fault_in(ours, text, registers, std::stoull(line, nullptr, 16));
    if (!fault.empty()) faults[fault + " of " + text.mnemonic] = line;
  }
  CHECK(json(faults).dump(1) == "{}");
  CHECK(accesses > 50'000);
  CHECK(declined < accesses / 200);
}

}  // namespace
}  // namespace test
