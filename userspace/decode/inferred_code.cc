#include "decode/inferred_code.h"

#include <algorithm>

#include "decode/carried_code.h"

namespace addrtop::decode {
namespace {

constexpr u64 stretch_size = 2048;
constexpr u64 stretch_margin = 1024;
constexpr u64 largest_mapped_function = u64{64} << 10;
constexpr std::size_t stretch_budget = std::size_t{4} << 20;

Bounds stretch_around(u64 address, Bounds whole) {
  const u64 offset = (address - whole.start) / stretch_size * stretch_size;
  const u64 first = offset - std::min(offset, stretch_margin);
  return {whole.start + first,
          std::min(offset + stretch_size + stretch_margin, whole.size) - first};
}

// Whether decodings from other starts find the same instruction before `address`.
bool is_confirmed(const FunctionCode& code, u64 address, Bounds whole) {
  // Code with many wide displacements can keep two decodings apart for long.
  return std::ranges::any_of(std::array{48U, 512U}, [&](u32 run_up) {
    if (address - whole.start < run_up) return true;
    const u64 first = address - run_up;
    const auto start = agreed_start(code.isa(), code.bytes().subspan(first - code.start()), run_up);
    return start && code.index_at(first + *start);
  });
}

}  // namespace

std::optional<Ways> InferredCode::ways_at(u64 address, const Source& source,
                                          const at_machine* carried) {
  const bool has_function = source.function && source.function->size <= largest_mapped_function;
  const Bounds bounds = has_function ? *source.function : stretch_around(address, source.whole);
  const FunctionCode* code = stretch_at(address, bounds, source, carried);
  if (code == nullptr || !code->index_at(address) ||
      (!has_function && !is_confirmed(*code, address, source.whole)))
    return {};
  return ways_to(*code, address);
}

const FunctionCode* InferredCode::stretch_at(u64 address, Bounds bounds, const Source& source,
                                             const at_machine* carried) {
  const auto is_current = [&](const FunctionCode& code) {
    return carried == nullptr || agrees_with_memory(code, address, *carried);
  };
  const bool may_decode = credit_.earn();
  const std::tuple key{source.owner, bounds.start, bounds.size};
  if (const auto known = stretches_.find(key); known != stretches_.end()) {
    if (is_current(known->second)) return &known->second;
    memory_used_ -= known->second.memory_used();
    stretches_.erase(known);
  }
  if (!may_decode) return nullptr;
  std::vector<u8> bytes = source.read(bounds.start, bounds.size);
  if (bytes.size() <= address - bounds.start) return nullptr;
  credit_.spend(bytes.size());
  if (memory_used_ > stretch_budget) {
    stretches_.clear();
    memory_used_ = 0;
  }
  const FunctionCode& code =
      stretches_
          .try_emplace(key, source.isa, bounds.start, std::move(bytes), FunctionCode::Extent::rough)
          .first->second;
  memory_used_ += code.memory_used();
  return is_current(code) ? &code : nullptr;
}

}  // namespace addrtop::decode
