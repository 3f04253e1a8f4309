#include "decode/ways.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "binary/architecture.h"
#include "decode/instruction.h"

namespace addrtop::decode {
namespace {

// A load that overwrites its own base has often just computed it from registers that survive, as in
// `mov rcx, rsi; shl rcx, 6; mov rcx, [r11 + rcx]`. This follows the computation backward.
class AddressTrace {
 public:
  explicit AddressTrace(const Instruction& load);

  // Takes in the next instruction backward, as long as nothing can jump in between; `offset` leads
  // from the load to it. Returns whether the address may still be found.
  bool step_back(const Instruction& earlier, std::int64_t offset);
  // The load's address as a base and a shifted index, once it is known in terms of the registers
  // after the load.
  [[nodiscard]] std::optional<Sum> address() const;

 private:
  void add(Term term);

  u64 constant_;
  RegisterSet overwritten_;    // between the present instruction and the end of the load
  std::vector<Term> pending_;  // in terms of the registers before the present instruction
  std::vector<Term> settled_;  // in terms of the registers after the load
};

bool is_plain(const Term& term) { return term.factor == 1 && term.part == Term::Part::whole; }

bool is_copy_of(const Sum& sum, Register number) {
  return sum.constant == 0 && sum.terms[0].number == number && is_plain(sum.terms[0]) &&
         sum.terms[1].number == no_register;
}

AddressTrace::AddressTrace(const Instruction& load)
    : constant_(load.memory->address.constant), overwritten_(load.written()) {
  for (const Term& term : load.memory->address.terms) add(term);
}

void AddressTrace::add(Term term) {
  if (term.number == no_register) return;
  std::vector<Term>& terms = is_among(overwritten_, term.number) ? pending_ : settled_;
  for (Term& known : terms) {
    if (known.number != term.number || known.part != term.part) continue;
    known.factor += term.factor;
    return;
  }
  terms.push_back(term);
}

bool AddressTrace::step_back(const Instruction& earlier, std::int64_t offset) {
  const std::optional<Sum>& sum = earlier.result;
  std::vector<Term> unresolved;
  for (Term term : std::exchange(pending_, {})) {
    // A copy that survives serves as well as the register itself.
    if (sum && is_copy_of(*sum, term.number) && !is_among(overwritten_, earlier.destinations[0])) {
      term.number = earlier.destinations[0];
      add(term);
    } else {
      unresolved.push_back(term);
    }
  }
  overwritten_ |= earlier.written();
  for (const Term& term : unresolved) {
    if (!is_among(earlier.written(), term.number)) {
      add(term);
      continue;
    }
    if (!sum || earlier.destinations[0] != term.number || term.part != Term::Part::whole)
      return false;
    u64 constant = sum->constant;
    for (const Term& input : sum->terms) {
      add({input.number, input.factor * term.factor, input.part});
      if (input.number == instruction_start) constant += static_cast<u64>(offset);
    }
    constant_ += constant * term.factor;
  }
  return true;
}

std::optional<Sum> AddressTrace::address() const {
  if (!pending_.empty() || settled_.size() > 2) return {};
  const auto is_ip = [](const Term& term) { return term.number == instruction_start; };
  Term base = settled_.empty() ? Term{} : settled_[0];
  Term index = settled_.size() < 2 ? Term{} : settled_[1];
  if (!is_plain(base) || is_ip(index)) std::swap(base, index);
  // Three times a register is once and twice that register.
  if (base.number == no_register && index.part == Term::Part::whole && index.factor % 2 == 1) {
    base.number = index.number;
    --index.factor;
  }
  if (index.number == no_register) index = {};
  if (!is_plain(base) || is_ip(index) || !std::has_single_bit(index.factor)) return {};
  return Sum{{base, index}, constant_};
}

using Edge = FunctionCode::Edge;

// How far from an access the instructions that belong to it are looked for.
constexpr u32 neighbours = 8;

// The at_way::when of a way that does not depend on the flags.
constexpr u64 always = ~u64{0};

constexpr u64 when_set(at_condition flag) {
  u64 when = 0;
  for (u32 set = 0; set < AT_CONDITION_SETS; ++set) when |= u64{(set & flag) != 0} << set;
  return when;
}

u64 when_branch_goes(Condition condition, bool is_taken) {
  constexpr u64 carry = when_set(AT_CARRY);
  constexpr u64 zero = when_set(AT_ZERO);
  constexpr u64 sign = when_set(AT_SIGN);
  constexpr u64 overflow = when_set(AT_OVERFLOW);
  constexpr std::array by_test{
      overflow, carry, zero, carry | zero, sign, sign ^ overflow, zero | (sign ^ overflow)};
  const u64 when = by_test.at(static_cast<std::size_t>(condition.test));
  return is_taken != condition.is_negated ? when : ~when;
}

constexpr at_way way_without_address(at_recovery reason) {
  at_way way{};
  way.when = always;
  way.base = way.index = way.segment = AT_NO_REGISTER;
  way.access = static_cast<u8>(reason);
  return way;
}

bool is_same_way(at_way first, const at_way& second) {
  first.when = second.when;
  return std::memcmp(&first, &second, sizeof first) == 0;
}

// An access whose address is lost, or else is `address` in terms of the registers after it.
at_way way_of(Isa isa, const MemoryOperand& memory, const std::optional<Sum>& address) {
  constexpr std::array reasons{AT_REGISTER_OVERWRITTEN, AT_GATHER, AT_UNSUPPORTED_FORM};
  constexpr std::array segments{AT_NO_REGISTER, AT_REGISTER_FS, AT_REGISTER_GS};
  constexpr std::array forms{AT_INDEX_WHOLE, AT_INDEX_UNSIGNED_32, AT_INDEX_SIGNED_32};
  const auto perf_number = [isa](Register number) -> u8 {
    if (number == no_register) return AT_NO_REGISTER;
    if (number == instruction_start) return AT_REGISTER_IP;
    return (isa == Isa::arm64 ? arm64_architecture : x86_architecture).perf_numbers[number];
  };
  at_way way =
      way_without_address(address ? AT_RECOVERED : reasons.at(static_cast<u8>(memory.form)));
  way.access = at_access(way.access, memory.prefetches ? 0 : memory.width);
  way.op = static_cast<u8>((memory.loads ? AT_OP_LOAD : 0) | (memory.stores ? AT_OP_STORE : 0) |
                           (memory.prefetches ? AT_OP_PREFETCH : 0));
  if (!address) return way;
  const auto& [base, index] = address->terms;
  const bool is_negated = index.factor == ~u64{0};
  way.base = perf_number(base.number);
  way.index = perf_number(index.number);
  way.index_form =
      static_cast<u8>(is_negated ? AT_INDEX_NEGATED : forms.at(static_cast<u8>(index.part)));
  way.shift = static_cast<u8>(std::countr_zero(index.factor));
  way.displacement = static_cast<std::int64_t>(address->constant);
  way.dropped_bits = static_cast<u8>(64 - memory.address_bits);
  way.segment = static_cast<u8>(segments.at(static_cast<u8>(memory.segment)));
  return way;
}

// The address of an instruction's access in terms of the registers after it, if they still tell.
std::optional<Sum> address_after(const Instruction& instruction) {
  if (!instruction.memory || instruction.memory->form != MemoryOperand::Form::plain) return {};
  Sum address = instruction.memory->address;
  auto& [base, index] = address.terms;
  if (const auto& step = instruction.step; step && step->from == base.number) {
    base.number = step->pointer;
    address.constant -= step->distance;
    if (step->added != no_register) index = {step->added, ~u64{0}};
  }
  const bool is_lost = is_among(instruction.overwritten(), base.number) ||
                       is_among(instruction.written(), index.number);
  return is_lost ? std::nullopt : std::optional(address);
}

// The edges into an instruction. Within a block there are none.
std::span<const Edge> edges_into(const FunctionCode& code, u32 index) {
  const u32 block = code.block_of(index);
  return code.blocks()[block].first == index ? code.predecessors(block) : std::span<const Edge>();
}

bool is_jumped_to(const FunctionCode& code, u32 index) {
  return std::ranges::any_of(edges_into(code, index), &Edge::is_jump);
}

// This tells a loop from a block that lies further on, and jumps back only to rejoin.
bool closes_loop(const FunctionCode& code, const Edge& back) {
  if (back.from < back.to) return false;
  std::vector<bool> reached(back.from - back.to + 1);
  reached[0] = true;
  for (u32 block = back.to; block < back.from; ++block) {
    if (!reached[block - back.to]) continue;
    if (code.flow_of(code.blocks()[block].last) == Flow::computed_jump) return true;
    for (const Edge& edge : code.successors(block)) {
      if (edge.to > block && edge.to <= back.from) reached[edge.to - back.to] = true;
    }
  }
  return reached.back();
}

std::optional<Sum> trace_address(const FunctionCode& code, u32 index, const Instruction& load) {
  if (load.memory->form != MemoryOperand::Form::plain || load.memory->address_bits <= 32) return {};
  AddressTrace trace(load);
  for (u32 after = index; after != 0 && index - after < neighbours; --after) {
    const Flow flow = code.flow_of(after - 1);
    const std::int64_t offset = std::int64_t{code.offset_of(after - 1)} - code.offset_of(index);
    if (is_jumped_to(code, after) || (flow != Flow::next && flow != Flow::branch) ||
        !trace.step_back(code.instruction(after - 1), offset)) {
      break;
    }
    if (const auto address = trace.address()) return address;
  }
  return {};
}

// In `count++` the load waits for the line, and the store then costs nothing and is seldom sampled.
bool is_stored_back(const FunctionCode& code, u32 index, const Instruction& load) {
  const auto place_of = [&code](u32 at, const MemoryOperand& memory) {
    at_way way = way_of(code.isa(), memory, memory.address);
    if (way.base == AT_REGISTER_IP) way.displacement += code.offset_of(at);
    way.op = 0;
    return way;
  };
  const auto& [base, scaled] = load.memory->address.terms;
  RegisterSet written = load.written();
  const u32 end = std::min(code.blocks().back().last + 1, index + neighbours);
  for (u32 next = index + 1; next < end && code.flow_of(next - 1) == Flow::next; ++next) {
    if (is_among(written, base.number) || is_among(written, scaled.number)) break;
    const Instruction later = code.instruction(next);
    if (later.written() == 0 && address_after(later) && later.memory->stores &&
        !later.memory->loads &&
        is_same_way(place_of(next, *later.memory), place_of(index, *load.memory))) {
      return true;
    }
    written |= later.written();
  }
  return false;
}

// An instruction's access, with what the instructions around it tell.
at_way access_of(const FunctionCode& code, u32 index, const Instruction& instruction) {
  if (!instruction.memory) return way_without_address(AT_NO_MEMORY_OPERAND);
  const auto address = address_after(instruction);
  at_way way = way_of(code.isa(), *instruction.memory,
                      address ? address : trace_address(code, index, instruction));
  if (address && way.op == AT_OP_LOAD && is_stored_back(code, index, instruction))
    way.op |= AT_OP_STORE;
  return way;
}

// A way by which control can arrive at the sampled instruction.
struct Arrival {
  at_way way;
  bool may_have_stalled;
  bool closes_loop = false;
};

// `jump` is null if control goes on from the instruction before.
void add_arrival(const FunctionCode& code, u32 sampled, const Edge* jump,
                 std::vector<Arrival>& arrivals) {
  u32 source = jump != nullptr ? code.blocks()[jump->from].last : sampled - 1;
  bool is_certain = !code.has_hidden_jumps() && !is_jumped_to(code, sampled);
  Instruction last = code.instruction(source);
  const u64 when = last.condition ? when_branch_goes(*last.condition, jump != nullptr) : always;
  // The branches that test no flag, such as `loop`, neither fuse nor leave the registers alone.
  if (when != always && source != 0 && code.instruction(source - 1).fuses) {
    is_certain = is_certain && !is_jumped_to(code, source);
    last = code.instruction(--source);
  }

  at_way way = access_of(code, source, last);
  way.when = when;
  way.ip_offset = std::int64_t{code.offset_of(source)} - code.offset_of(sampled);
  if (way.base == AT_REGISTER_IP) way.displacement += way.ip_offset;
  if (!is_certain && at_gives_address(&way))
    way.access = at_with_recovery(way.access, AT_RECOVERED_AT_BRANCH_TARGET);
  if (last.is_string) {
    at_way downward = way;
    downward.when = when_set(AT_DOWNWARD);
    downward.displacement = -way.displacement;
    arrivals.push_back({downward, true});
    way.when = ~downward.when;
  }
  arrivals.push_back({way, last.memory.has_value(), jump != nullptr && closes_loop(code, *jump)});
}

std::vector<Arrival> arrivals_at(const FunctionCode& code, u32 sampled) {
  // Each jump costs a search, and so many are ambiguous anyway.
  constexpr std::size_t most_jumps = 32;
  constexpr at_way unknown = way_without_address(AT_UNKNOWN_PREDECESSOR);
  const std::span<const Edge> edges = edges_into(code, sampled);
  const bool has_fall_through = !edges.empty() && !edges[0].is_jump;
  const std::span<const Edge> jumps = edges.subspan(has_fall_through ? 1 : 0);
  std::vector<Arrival> arrivals;
  if (jumps.size() > most_jumps) return arrivals;
  if (sampled == 0 || code.flow_of(sampled - 1) == Flow::call) {
    arrivals.push_back({unknown, true});
  } else if (has_fall_through || code.block_of(sampled - 1) == code.block_of(sampled)) {
    add_arrival(code, sampled, nullptr, arrivals);
  }
  for (const Edge& jump : jumps) {
    if (jump.from == FunctionCode::elsewhere) {
      arrivals.push_back({unknown, false});
    } else {
      add_arrival(code, sampled, &jump, arrivals);
    }
  }
  return arrivals;
}

// A loop turns more often than it is entered, and an interrupt mostly finds a thread waiting for
// memory. Where that leaves several ways, none is chosen.
at_way likeliest(std::span<const Arrival> arrivals, u32 conditions) {
  const auto rank = [conditions](const Arrival& arrival) {
    if ((arrival.way.when >> conditions & 1) == 0) return 0;
    return 1 + (arrival.may_have_stalled ? 1 : 0) + (arrival.closes_loop ? 2 : 0);
  };
  const auto best = std::ranges::max_element(arrivals, {}, rank);
  if (best == arrivals.end() || rank(*best) == 0)
    return way_without_address(AT_UNKNOWN_PREDECESSOR);
  if (std::ranges::count(arrivals, rank(*best), rank) == 1) return best->way;
  return way_without_address(best->way.access == AT_NO_MEMORY_OPERAND ? AT_NO_MEMORY_OPERAND
                                                                      : AT_UNKNOWN_PREDECESSOR);
}

}  // namespace

Ways no_ways(at_recovery reason) { return {way_without_address(reason)}; }

Ways ways_to(const FunctionCode& function, u64 address) {
  const auto index = function.index_at(address);
  if (!index) return no_ways(AT_NO_BOUNDARIES);
  const std::vector<Arrival> arrivals = arrivals_at(function, *index);
  const Instruction sampled = function.instruction(*index);

  std::vector<at_way> ways;
  for (u32 conditions = 0; conditions < AT_CONDITION_SETS; ++conditions) {
    // A repeating instruction is interrupted midway, with its registers at the next element.
    const bool is_midway = sampled.repeats && (conditions & AT_COUNT_LEFT) != 0;
    at_way way = is_midway ? way_of(function.isa(), *sampled.memory, sampled.memory->address)
                           : likeliest(arrivals, conditions);
    if (way.access == AT_UNKNOWN_PREDECESSOR) continue;
    way.when = u64{1} << conditions;
    const auto same =
        std::ranges::find_if(ways, [&way](const at_way& other) { return is_same_way(way, other); });
    if (same == ways.end()) {
      ways.push_back(way);
    } else {
      same->when |= way.when;
    }
  }
  std::stable_partition(ways.begin(), ways.end(),
                        [](const at_way& way) { return at_gives_address(&way); });
  Ways kept{};
  std::copy_n(ways.begin(), std::min(ways.size(), kept.size()), kept.begin());
  return kept;
}

}  // namespace addrtop::decode
