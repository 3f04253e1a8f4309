#include "capture/allocs/returns.h"

#include <unordered_set>

#include "binary/elf_symbols.h"
#include "decode/instruction.h"

namespace addrtop::allocs {
namespace {

using decode::Flow;
using decode::Instruction;

constexpr std::size_t most_instructions = 20'000;

std::optional<Instruction> instruction_at(const Binary& binary, u64 address) {
  constexpr std::size_t longest = 15;
  return decode::decode_instruction(decode::own_isa, binary.read_code(address, longest));
}

// If `first` begins a jump through a slot that the loader fills, the address of that slot.
std::optional<u64> slot_of_jump(const Binary& binary, u64 address, const Instruction& first) {
  if (first.flow == Flow::stop && first.memory) return address + first.memory->address.constant;
  // On arm64 a PLT entry begins with adrp x16 and ldr x17, [x16, #offset].
  constexpr decode::Register x16 = 16;
  if (first.destinations[0] != x16 || !first.result ||
      first.result->terms[0].part != decode::Term::Part::page) {
    return {};
  }
  const auto load = instruction_at(binary, address + first.length);
  if (!load || !load->memory || load->memory->address.terms[0].number != x16) return {};
  return (address & ~u64{0xfff}) + first.result->constant + load->memory->address.constant;
}

}  // namespace

std::vector<u64> find_returns(Binary& binary, std::vector<u64> entries) {
  if (entries.empty()) return {};
  const auto functions = own_addresses_by_slot(binary.file());
  std::vector<u64> returns;
  std::unordered_set<u64> seen;
  for (std::vector<u64> open = std::move(entries);
       !open.empty() && seen.size() < most_instructions;) {
    const u64 address = open.back();
    open.pop_back();
    const auto here = seen.insert(address).second ? instruction_at(binary, address) : std::nullopt;
    if (!here || here->traps) continue;
    if (const auto slot = slot_of_jump(binary, address, *here); slot && functions.contains(*slot))
      open.push_back(functions.at(*slot));
    // A call that never returns can be the end of its function, and what follows has no row.
    if (!binary.unwind_row_at(address)) continue;
    const Flow flow = here->flow;
    if (flow == Flow::ret) returns.push_back(address);
    if (flow == Flow::next || flow == Flow::call || flow == Flow::branch)
      open.push_back(address + here->length);
    if (flow == Flow::jump || flow == Flow::branch)
      open.push_back(address + static_cast<u64>(here->target));
  }
  return returns;
}

}  // namespace addrtop::allocs
