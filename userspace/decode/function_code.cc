#include "decode/function_code.h"

#include <algorithm>
#include <tuple>

namespace addrtop::decode {
namespace {

// With these limits, one function takes at most some tens of milliseconds.
constexpr u64 largest_function = u64{512} << 10;
constexpr std::size_t most_other_parts = 4;
constexpr std::size_t function_budget = std::size_t{16} << 20;

}  // namespace

std::optional<Isa> isa_of(const GElf_Ehdr& header) {
  if (header.e_ident[EI_DATA] != ELFDATA2LSB) return {};
  switch (header.e_machine) {
    case EM_X86_64: return Isa::x86_64;
    case EM_386: return Isa::x86_32;
    case EM_AARCH64: return Isa::arm64;
    default: return {};
  }
}

Instruction instruction_or_data(Isa isa, Code code) {
  // On x86 two zeroes are `add [rax], al`, which no compiler writes.
  const bool is_zeroes = code.size() >= 2 && code[0] == 0 && code[1] == 0 && isa != Isa::arm64;
  if (const auto instruction = is_zeroes ? std::nullopt : decode_instruction(isa, code))
    return *instruction;
  Instruction data;
  data.length = isa == Isa::arm64 ? 4 : 1;
  data.flow = Flow::stop;
  return data;
}

std::optional<Instruction> FunctionCode::decode_at(u32 offset) const {
  const Code code = Code(bytes_).subspan(offset);
  return is_rough() ? instruction_or_data(isa_, code) : decode_instruction(isa_, code);
}

std::optional<InstructionOutline> FunctionCode::outline_at(u32 offset) const {
  if (isa_ != Isa::arm64 && !is_rough())
    return outline_x86(Code(bytes_).subspan(offset), isa_ == Isa::x86_32);
  const auto whole = decode_at(offset);
  return whole ? std::optional(InstructionOutline::of(*whole)) : std::nullopt;
}

FunctionCode::FunctionCode(Isa isa, u64 start, std::vector<u8> bytes, Extent extent)
    : isa_(isa), extent_(extent), start_(start), bytes_(std::move(bytes)) {
  for (u32 offset = 0; offset < bytes_.size();) {
    const auto next = outline_at(offset);
    if (!next || next->flow == Flow::computed_jump) has_hidden_jumps_ = true;
    if (!next) break;
    const u64 target = start_ + offset + static_cast<u64>(next->target);
    if (next->flow == Flow::branch || next->flow == Flow::jump)
      jumps_.push_back({target, static_cast<u32>(outlines_.size())});
    outlines_.push_back({offset, next->flow, next->is_padding});
    offset += next->length;
  }
  outlines_.shrink_to_fit();
  std::ranges::stable_sort(jumps_, {}, &Jump::target);
  find_blocks();
}

void FunctionCode::find_blocks() {
  std::vector<bool> is_target(outlines_.size());
  for (const Jump& jump : jumps_) {
    if (const auto index = index_at(jump.target)) is_target[*index] = true;
  }
  blocks_.clear();
  std::vector<Edge> edges;
  bool falls_through = false;
  bool ends_block = true;
  for (u32 index = 0; index < outlines_.size(); ++index) {
    if (ends_block || is_target[index]) {
      const auto block = static_cast<u32>(blocks_.size());
      if (falls_through) edges.push_back({block - 1, block, false});
      blocks_.push_back({index, index});
    }
    blocks_.back().last = index;
    // Nothing runs the padding after a jump or a return.
    const auto [offset, flow, is_padding] = outlines_[index];
    const bool is_dead = is_padding && index != 0 && !falls_through && !is_target[index];
    falls_through = !is_dead && (flow == Flow::next || flow == Flow::call || flow == Flow::branch);
    ends_block = !falls_through || flow == Flow::branch;
  }
  for (const auto& [target, source] : jumps_) {
    if (const auto index = index_at(target))
      edges.push_back({source == elsewhere ? source : block_of(source), block_of(*index), true});
  }
  blocks_.shrink_to_fit();
  std::ranges::sort(edges, {},
                    [](const Edge& edge) { return std::tuple(edge.to, edge.is_jump, edge.from); });
  edges_by_target_ = edges;
  std::ranges::stable_sort(edges, {}, &Edge::from);
  edges_by_source_ = edges;
}

std::size_t FunctionCode::memory_used() const {
  const auto size_of = [](const auto&... lists) {
    return (... + (lists.capacity() * sizeof lists[0]));
  };
  return sizeof *this +
         size_of(bytes_, outlines_, jumps_, blocks_, edges_by_source_, edges_by_target_);
}

u32 FunctionCode::count_before(u64 address) const {
  if (address < start_) return 0;
  return static_cast<u32>(
      std::ranges::lower_bound(outlines_, address - start_, {}, &Outline::offset) -
      outlines_.begin());
}

std::optional<u32> FunctionCode::index_at(u64 address) const {
  const u32 index = count_before(address);
  return index < size() && start_ + offset_of(index) == address ? std::optional(index)
                                                                : std::nullopt;
}

Instruction FunctionCode::instruction(u32 index) const {
  return decode_at(offset_of(index)).value();
}

u32 FunctionCode::block_of(u32 index) const {
  return static_cast<u32>(std::ranges::lower_bound(blocks_, index, {}, &Block::last) -
                          blocks_.begin());
}

std::span<const FunctionCode::Edge> FunctionCode::predecessors(u32 block) const {
  return {std::ranges::lower_bound(edges_by_target_, block, {}, &Edge::to),
          std::ranges::upper_bound(edges_by_target_, block, {}, &Edge::to)};
}

std::span<const FunctionCode::Edge> FunctionCode::successors(u32 block) const {
  return {std::ranges::lower_bound(edges_by_source_, block, {}, &Edge::from),
          std::ranges::upper_bound(edges_by_source_, block, {}, &Edge::from)};
}

std::vector<FunctionCode::Exit> FunctionCode::exits() const {
  std::vector<Exit> exits;
  for (const Jump& jump : jumps_) {
    if (!contains(jump.target))
      exits.push_back({jump.target, flow_of(jump.source) == Flow::branch});
  }
  return exits;
}

void FunctionCode::add_entries_from(const FunctionCode& other) {
  const std::size_t known = jumps_.size();
  for (const Jump& jump : other.jumps_) {
    if (contains(jump.target)) jumps_.push_back({jump.target, elsewhere});
  }
  if (jumps_.size() != known) find_blocks();
}

DecodedFunctions::DecodedFunctions(Binary& binary)
    : DecodedFunctions(
          isa_of(binary.file().header()),
          {[&binary](u64 address) { return binary.function_at(address); },
           [&binary](u64 address, u64 size) { return binary.read_code(address, size); }},
          function_budget) {}

DecodedFunctions::DecodedFunctions(std::optional<Isa> isa, CodeReader reader, std::size_t budget)
    : isa_(isa), reader_(std::move(reader)), budget_(budget) {}

void DecodedFunctions::forget() {
  functions_.clear();
  memory_used_ = 0;
}

std::optional<FunctionCode> DecodedFunctions::read_function(Bounds bounds) const {
  if (bounds.size > largest_function) return {};
  std::vector<u8> bytes = reader_.read(bounds.start, bounds.size);
  if (bytes.size() != bounds.size) return {};
  return FunctionCode(*isa_, bounds.start, std::move(bytes));
}

// A compiler moves unlikely blocks into a function of their own, from which they jump back.
void DecodedFunctions::add_entries_from_other_parts(FunctionCode& function) {
  std::vector<u64> parts;
  for (const FunctionCode::Exit& exit : function.exits()) {
    const auto bounds = reader_.function_at(exit.target);
    const bool is_tail_call = bounds && bounds->start == exit.target && !exit.is_conditional;
    if (!bounds || is_tail_call || std::ranges::count(parts, bounds->start) != 0) continue;
    if (parts.size() == most_other_parts) return function.expect_hidden_jumps();
    parts.push_back(bounds->start);
    if (const auto part = read_function(*bounds)) function.add_entries_from(*part);
  }
}

const FunctionCode* DecodedFunctions::function_at(u64 address) {
  const auto bounds = isa_ ? reader_.function_at(address) : std::nullopt;
  if (!bounds) return nullptr;
  const std::pair key{bounds->start, bounds->size};
  if (memory_used_ > budget_ && !functions_.contains(key)) forget();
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
