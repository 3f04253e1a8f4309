#include "decode/decoded_functions.h"

#include <algorithm>

namespace addrtop::decode {
namespace {

// With these limits, one function takes at most some tens of milliseconds.
constexpr u64 largest_function = u64{512} << 10;
constexpr std::size_t most_other_parts = 4;
constexpr std::size_t function_budget = std::size_t{16} << 20;

std::optional<Isa> isa_of(const GElf_Ehdr& header) {
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return {};
  switch (header.e_machine) {
    case EM_X86_64: return Isa::x86_64;
    case EM_386: return Isa::x86_32;
    case EM_AARCH64: return Isa::arm64;
    default: return {};
  }
}

}  // namespace

DecodedFunctions::DecodedFunctions(Binary& binary)
    : binary_(binary), isa_(isa_of(binary.file().header())) {}

std::optional<FunctionCode> DecodedFunctions::read_function(Bounds bounds) const {
  if (bounds.size > largest_function) return {};
  std::vector<u8> bytes = binary_.read_code(bounds.start, bounds.size);
  if (bytes.size() != bounds.size) return {};
  return FunctionCode(*isa_, bounds.start, std::move(bytes));
}

// A compiler moves unlikely blocks into a function of their own, from which they jump back.
void DecodedFunctions::add_entries_from_other_parts(FunctionCode& function) {
  std::vector<u64> parts;
  for (const FunctionCode::Exit& exit : function.exits()) {
    const auto bounds = binary_.function_at(exit.target);
    const bool is_tail_call = bounds && bounds->start == exit.target && !exit.is_conditional;
    if (!bounds || is_tail_call || std::ranges::count(parts, bounds->start) != 0) continue;
    if (parts.size() == most_other_parts) return function.expect_hidden_jumps();
    parts.push_back(bounds->start);
    if (const auto part = read_function(*bounds)) function.add_entries_from(*part);
  }
}

const FunctionCode* DecodedFunctions::function_at(u64 address) {
  const auto bounds = isa_ ? binary_.function_at(address) : std::nullopt;
  if (!bounds) return nullptr;
  const std::pair key{bounds->start, bounds->size};
  if (memory_used_ > function_budget && !functions_.contains(key)) {
    functions_.clear();
    memory_used_ = 0;
  }
  const auto [entry, is_new] = functions_.try_emplace(key);
  std::optional<FunctionCode>& function = entry->second;
  if (is_new) function = read_function(*bounds);
  if (!function) return nullptr;
  if (is_new) {
    add_entries_from_other_parts(*function);
    memory_used_ += function->memory_used();
  }
  return &*function;
}

}  // namespace addrtop::decode
