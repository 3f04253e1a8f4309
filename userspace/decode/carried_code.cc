#include "decode/carried_code.h"

#include <set>

namespace addrtop::decode {
namespace {

Code code_of(const at_machine& machine) {
  return {reinterpret_cast<const u8*>(machine.code), sizeof machine.code};
}

}  // namespace

bool agrees_with_memory(const FunctionCode& function, u64 address, const at_machine& machine) {
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const u64 first = address - (ip - at_code_start(ip));
  const Code seen = code_of(machine);
  for (std::size_t i = 0; i < seen.size(); ++i) {
    if (machine.code[i / 8] == 0 || !function.contains(first + i)) continue;
    if (function.bytes()[first + i - function.start()] != seen[i]) return false;
  }
  return true;
}

std::optional<u32> agreed_start(Isa isa, Code code, u32 known) {
  constexpr u32 longest_instruction = 15;
  if (known == 0 || known >= code.size()) return {};
  if (isa == Isa::arm64) return 0;
  std::vector<u32> next(known);
  std::vector<bool> leads_there(known + longest_instruction);
  leads_there[known] = true;
  std::set<u32> decodings;  // where each has got to
  for (u32 offset = known; offset-- != 0;) {
    next[offset] = offset + instruction_or_data(isa, code.subspan(offset)).length;
    leads_there[offset] = leads_there[next[offset]];
    if (leads_there[offset] && offset < longest_instruction) decodings.insert(offset);
  }
  while (decodings.size() > 1) {
    decodings.insert(next[*decodings.begin()]);
    decodings.erase(decodings.begin());
  }
  if (decodings.empty() || *decodings.begin() == known) return {};
  return *decodings.begin();
}

Ways ways_from_carried_code(Isa isa, const at_machine& machine, Mode mode) {
  constexpr u64 page_size = 4096;
  const u64 ip = machine.registers[AT_REGISTER_IP];
  const auto before = static_cast<u32>(ip - at_code_start(ip));
  const auto in_page = static_cast<u32>(ip % page_size);
  // No instruction starts in a page that cannot be read.
  const bool starts_with_page = in_page < before && machine.code[(before - in_page) / 8 - 1] == 0;
  const auto start = starts_with_page ? std::optional(before - in_page)
                                      : agreed_start(isa, code_of(machine), before);
  if (!start) return no_ways(AT_NO_BOUNDARIES);
  const Code code = code_of(machine).subspan(*start);
  return ways_to(FunctionCode(isa, at_code_start(ip) + *start, {code.begin(), code.end()},
                              FunctionCode::Extent::rough),
                 ip, mode);
}

}  // namespace addrtop::decode
