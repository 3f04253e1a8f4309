#include "decode/ways.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "decode/address_trace.h"

namespace addrtop::decode {
namespace {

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
  way.place.base = way.place.segment = AT_NO_REGISTER;
  for (at_index& index : way.place.indexes) index.number = AT_NO_REGISTER;
  way.access = static_cast<u8>(reason);
  return way;
}

bool is_same_way(at_way first, const at_way& second) {
  first.when = second.when;
  return std::memcmp(&first, &second, sizeof first) == 0;
}

// An access whose address is lost, or else is at `place` in terms of the registers after it.
at_way way_at(const MemoryOperand& memory, const std::optional<at_place>& place) {
  constexpr std::array reasons{AT_REGISTER_OVERWRITTEN, AT_GATHER, AT_UNSUPPORTED_FORM};
  at_way way = way_without_address(place ? AT_RECOVERED : reasons.at(static_cast<u8>(memory.form)));
  way.access = at_access(way.access, memory.prefetches ? 0 : memory.width);
  way.op = static_cast<u8>((memory.loads ? AT_OP_LOAD : 0) | (memory.stores ? AT_OP_STORE : 0) |
                           (memory.prefetches ? AT_OP_PREFETCH : 0));
  if (!place) return way;
  way.place = *place;
  way.dropped_bits = static_cast<u8>(64 - memory.address_bits);
  return way;
}

at_way way_of(Isa isa, const MemoryOperand& memory, const Sum& address) {
  return way_at(memory, place_of_sum(isa, address.terms, address.constant, memory.segment));
}

void move_ip_of(at_place& place, std::int64_t distance) {
  if (place.base == AT_REGISTER_IP) place.displacement += distance;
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

// In `count++` the load waits for the line, and the store then costs nothing and is seldom sampled.
bool is_stored_back(const FunctionCode& code, u32 index, const Instruction& load) {
  const auto place_of = [&code](u32 at, const MemoryOperand& memory) {
    at_way way = way_of(code.isa(), memory, memory.address);
    move_ip_of(way.place, code.offset_of(at));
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

// A way by which control can arrive at the sampled instruction.
struct Arrival {
  at_way way;
  bool may_have_stalled;
  bool closes_loop = false;
  std::vector<Reread> rereads{};
  std::optional<at_cut> cut{};
};

// To read a device's register again could have an effect, and few of those are as wide as a
// pointer.
bool is_harmless_in_kernel(const Reread& reread) { return reread.width == sizeof(u64); }

// An instruction's access, with what the instructions around it tell.
Arrival access_of(const FunctionCode& code, u32 index, const Instruction& instruction, Mode mode) {
  if (!instruction.memory) return {way_without_address(AT_NO_MEMORY_OPERAND), false};
  const MemoryOperand& memory = *instruction.memory;
  if (const auto address = address_after(instruction)) {
    at_way way = way_of(code.isa(), memory, *address);
    if (way.op == AT_OP_LOAD && is_stored_back(code, index, instruction)) way.op |= AT_OP_STORE;
    return {way, true};
  }
  auto traced = trace_address(code, index, false);
  if (!traced) traced = trace_address(code, index, true);
  if (!traced ||
      (mode == Mode::kernel && !std::ranges::all_of(traced->rereads, is_harmless_in_kernel)))
    return {way_at(memory, std::nullopt), true};
  at_way way = way_at(memory, traced->place);
  if (!traced->rereads.empty()) way.traits = AT_WAY_REREADS;
  return {way, true, false, std::move(traced->rereads), traced->cut};
}

at_recovery recovery_of(const at_way& way, const FunctionCode& code, bool is_only_way, Mode mode) {
  const bool rereads = (way.traits & AT_WAY_REREADS) != 0;
  if (mode == Mode::kernel)
    return is_only_way && !rereads && !code.is_rough() ? AT_RECOVERED_IN_KERNEL
                                                       : AT_LIKELY_IN_KERNEL;
  if (rereads) return AT_RECOVERED_BY_REREADING;
  if (code.is_rough()) return AT_RECOVERED_BY_INFERENCE;
  return is_only_way ? AT_RECOVERED : AT_RECOVERED_AT_BRANCH_TARGET;
}

// Gives a way with an address its recovery, and its side of a copy.
at_way labelled(at_way way, const Instruction& instruction, at_recovery recovery) {
  if (!at_gives_address(&way)) return way;
  way.access = at_with_recovery(way.access, recovery);
  if (instruction.copies && at_is_of_kernel(recovery)) way.traits |= AT_WAY_COPIES;
  return way;
}

// Whether a tick that came while interrupts were off is taken after the instruction at `index`.
bool ends_wait_for_interrupts(const FunctionCode& code, u32 index) {
  using Unmasks = Instruction::Unmasks;
  return code.instruction(index).unmasks != Unmasks::never ||
         (index != 0 && code.instruction(index - 1).unmasks == Unmasks::after_next);
}

// `jump` is null if control goes on from the instruction before.
void add_arrival(const FunctionCode& code, u32 sampled, const Edge* jump, Mode mode,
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
  if (mode == Mode::kernel && ends_wait_for_interrupts(code, source)) {
    arrivals.push_back({way_without_address(AT_INTERRUPTS_OFF), true});
    arrivals.back().way.when = when;
    return;
  }

  Arrival arrival = access_of(code, source, last, mode);
  at_way& way = arrival.way;
  way = labelled(way, last, recovery_of(way, code, is_certain, mode));
  way.when = when;
  way.ip_offset =
      static_cast<int>(code.offset_of(source)) - static_cast<int>(code.offset_of(sampled));
  move_ip_of(way.place, way.ip_offset);
  for (Reread& reread : arrival.rereads) move_ip_of(reread.place, way.ip_offset);
  if (last.is_string) {
    at_way downward = way;
    downward.when = when_set(AT_DOWNWARD);
    downward.place.displacement = -way.place.displacement;
    arrivals.push_back({downward, true});
    way.when = ~downward.when;
  }
  arrival.closes_loop = jump != nullptr && closes_loop(code, *jump);
  arrivals.push_back(std::move(arrival));
}

std::vector<Arrival> arrivals_at(const FunctionCode& code, u32 sampled, Mode mode) {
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
    add_arrival(code, sampled, nullptr, mode, arrivals);
  }
  for (const Edge& jump : jumps) {
    if (jump.from == FunctionCode::elsewhere) {
      arrivals.push_back({unknown, false});
    } else {
      add_arrival(code, sampled, &jump, mode, arrivals);
    }
  }
  return arrivals;
}

// A loop turns more often than it is entered, and an interrupt mostly finds a thread waiting for
// memory, unless it has itself had to wait. Where that leaves several ways, none is chosen.
at_way likeliest(std::span<const Arrival> arrivals, u32 conditions) {
  const auto rank = [conditions](const Arrival& arrival) {
    if ((arrival.way.when >> conditions & 1) == 0) return 0;
    if (arrival.way.access == AT_INTERRUPTS_OFF) return 5;
    return 1 + (arrival.may_have_stalled ? 1 : 0) + (arrival.closes_loop ? 2 : 0);
  };
  const auto best = std::ranges::max_element(arrivals, {}, rank);
  if (best == arrivals.end() || rank(*best) == 0)
    return way_without_address(AT_UNKNOWN_PREDECESSOR);
  if (std::ranges::count(arrivals, rank(*best), rank) == 1 || best->way.access == AT_INTERRUPTS_OFF)
    return best->way;
  return way_without_address(best->way.access == AT_NO_MEMORY_OPERAND ? AT_NO_MEMORY_OPERAND
                                                                      : AT_UNKNOWN_PREDECESSOR);
}

// A recipe has room for the rereads of one way and for one cut, so the ways that need others lose
// their address.
void keep_first_needs(std::vector<Arrival>& arrivals, Ways& kept) {
  std::optional<at_cut> cut;
  for (Arrival& arrival : arrivals) {
    if ((!arrival.rereads.empty() && kept.reread_widths[0] != 0) ||
        (arrival.cut && cut && !is_same_cut(arrival.cut, cut))) {
      arrival.way.access = at_with_recovery(arrival.way.access, AT_REGISTER_OVERWRITTEN);
      arrival.way.traits = 0;
      continue;
    }
    if (arrival.cut) cut = kept.cut = *arrival.cut;
    for (std::size_t i = 0; i < arrival.rereads.size(); ++i) {
      kept.rereads[i] = arrival.rereads[i].place;
      kept.reread_widths[i] = arrival.rereads[i].width;
    }
  }
}

}  // namespace

Ways no_ways(at_recovery reason) {
  Ways ways{};
  ways.list[0] = way_without_address(reason);
  return ways;
}

Ways ways_to(const FunctionCode& function, u64 address, Mode mode) {
  const auto index = function.index_at(address);
  if (!index) return no_ways(AT_NO_BOUNDARIES);
  Ways kept{};
  std::vector<Arrival> arrivals = arrivals_at(function, *index, mode);
  keep_first_needs(arrivals, kept);
  // A repeating instruction is interrupted midway, with its registers at the next element.
  std::optional<at_way> midway;
  if (const Instruction sampled = function.instruction(*index); sampled.repeats) {
    const at_way way = way_of(function.isa(), *sampled.memory, sampled.memory->address);
    midway = labelled(way, sampled, recovery_of(way, function, true, mode));
  }

  std::vector<at_way> ways;
  for (u32 conditions = 0; conditions < AT_CONDITION_SETS; ++conditions) {
    at_way way =
        midway && (conditions & AT_COUNT_LEFT) != 0 ? *midway : likeliest(arrivals, conditions);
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
  std::copy_n(ways.begin(), std::min(ways.size(), std::size(kept.list)), kept.list);
  return kept;
}

}  // namespace addrtop::decode
