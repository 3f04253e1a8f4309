#include "decode/address_trace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "binary/architecture.h"

namespace addrtop::decode {
namespace {

// The values that are loaded again go by the numbers from this one on.
constexpr Register first_reread = instruction_start + 1;

bool is_plain(const Term& term) { return term.factor == 1 && term.part == Term::Part::whole; }

bool is_copy_of(const Sum& sum, Register number) {
  return sum.constant == 0 && sum.terms[0].number == number && is_plain(sum.terms[0]) &&
         sum.terms[1].number == no_register;
}

u8 recipe_number(Isa isa, Register number) {
  if (number == instruction_start) return AT_REGISTER_IP;
  if (number >= first_reread) return static_cast<u8>(AT_REGISTER_REREAD + number - first_reread);
  return (isa == Isa::arm64 ? arm64_architecture : x86_architecture).perf_numbers[number];
}

bool is_traceable(const MemoryOperand& memory) {
  return memory.form == MemoryOperand::Form::plain && memory.address_bits > 32;
}

// Accesses through different registers are taken to be apart, which makes a reread less certain.
bool may_overlap(const MemoryOperand& store, const MemoryOperand& load) {
  if (store.address.terms[0].number != load.address.terms[0].number) return false;
  const u64 distance = load.address.constant - store.address.constant;
  return store.address.terms[0].number == instruction_start ||
         store.address.terms[1].number != no_register ||
         load.address.terms[1].number != no_register || store.width == 0 ||
         distance < store.width || -distance < load.width;
}

class AddressTrace {
 public:
  AddressTrace(const Instruction& load, bool may_reread)
      : may_reread_(may_reread), overwritten_(load.written()) {
    addresses_.reserve(1 + AT_MOST_REREADS);
    start_address(*load.memory, 0);
    if (load.memory->stores) stores_.push_back(*load.memory);
  }

  // Takes in the next instruction backward; `offset` leads from the load to it. Returns whether the
  // address may still be found.
  bool step_back(const Instruction& earlier, std::int64_t offset);
  // Nothing until every term is known.
  [[nodiscard]] std::optional<TracedAddress> result(Isa isa) const;

 private:
  struct Address {
    MemoryOperand memory;
    u64 constant = 0;
    std::vector<Term> pending{};  // in terms of the registers before the present instruction
    std::vector<Term> settled{};  // in terms of the registers after the load
  };

  void add(Address& address, Term term) const;
  void add(Address& address, const Sum& sum, u64 factor, std::int64_t offset) const;
  void start_address(const MemoryOperand& memory, std::int64_t offset);
  [[nodiscard]] bool can_reread(const Instruction& earlier, Register number) const;

  bool may_reread_;
  RegisterSet overwritten_;            // between the present instruction and the end of the load
  std::vector<MemoryOperand> stores_;  // in the same stretch
  std::vector<Address> addresses_;     // the load's, and then each reread's
};

void AddressTrace::add(Address& address, Term term) const {
  if (term.number == no_register) return;
  std::vector<Term>& terms =
      is_among(overwritten_, term.number) ? address.pending : address.settled;
  for (Term& known : terms) {
    if (known.number != term.number || known.part != term.part) continue;
    known.factor += term.factor;
    return;
  }
  terms.push_back(term);
}

void AddressTrace::add(Address& address, const Sum& sum, u64 factor, std::int64_t offset) const {
  address.constant += sum.constant * factor;
  for (const Term& term : sum.terms) {
    add(address, {term.number, term.factor * factor, term.part});
    if (term.number == instruction_start) address.constant += static_cast<u64>(offset) * factor;
  }
}

void AddressTrace::start_address(const MemoryOperand& memory, std::int64_t offset) {
  addresses_.push_back({memory});
  add(addresses_.back(), memory.address, 1, offset);
}

// Whether memory still holds the register, which `earlier` either loads or stores.
bool AddressTrace::can_reread(const Instruction& earlier, Register number) const {
  if (!may_reread_ || !earlier.memory || !is_traceable(*earlier.memory) || earlier.step)
    return false;
  const MemoryOperand& memory = *earlier.memory;
  const auto is_gone = [this](const Term& term) { return is_among(overwritten_, term.number); };
  const bool loads =
      earlier.destinations[0] == number && earlier.filling != Instruction::Filling::unknown;
  const bool spills = earlier.sources[0] == number && earlier.sources[1] == no_register &&
                      earlier.written() == 0 && !memory.loads && memory.width == sizeof(u64) &&
                      std::ranges::none_of(memory.address.terms, is_gone);
  return (loads || spills) && std::ranges::none_of(stores_, [&](const MemoryOperand& store) {
           return may_overlap(store, memory);
         });
}

bool AddressTrace::step_back(const Instruction& earlier, std::int64_t offset) {
  const std::optional<Sum>& sum = earlier.result;
  const bool keeps_result = sum && !is_among(overwritten_, earlier.destinations[0]);
  const auto reread = static_cast<Register>(first_reread + addresses_.size() - 1);
  bool needs_reread = false;
  overwritten_ |= earlier.written();
  for (Address& address : addresses_) {
    for (Term term : std::exchange(address.pending, {})) {
      if (keeps_result && is_copy_of(*sum, term.number)) {
        // A copy that survives serves as well as the register itself.
        address.settled.push_back({earlier.destinations[0], term.factor, term.part});
      } else if (addresses_.size() <= AT_MOST_REREADS && can_reread(earlier, term.number)) {
        needs_reread = true;
        if (earlier.filling == Instruction::Filling::with_sign_of_32 &&
            term.part == Term::Part::whole)
          term.part = Term::Part::signed_32;
        add(address, {reread, term.factor, term.part});
      } else if (!is_among(earlier.written(), term.number)) {
        add(address, term);
      } else if (sum && earlier.destinations[0] == term.number && term.part == Term::Part::whole) {
        add(address, *sum, term.factor, offset);
      } else {
        return false;
      }
    }
  }
  if (!earlier.memory) return true;
  if (needs_reread) start_address(*earlier.memory, offset);
  if (earlier.memory->stores) stores_.push_back(*earlier.memory);
  return true;
}

std::optional<TracedAddress> AddressTrace::result(Isa isa) const {
  TracedAddress traced{};
  for (const Address& address : addresses_) {
    if (!address.pending.empty()) return {};
    const auto place = place_of_sum(isa, address.settled, address.constant, address.memory.segment);
    if (!place) return {};
    if (&address == &addresses_.front()) {
      traced.place = *place;
    } else {
      traced.rereads.push_back({*place, static_cast<u8>(address.memory.width)});
    }
  }
  return traced;
}

// The instruction that must have run just before the one at `index`. A callee would be many.
std::optional<u32> only_predecessor(const FunctionCode& code, u32 index) {
  if (index == 0) return {};
  const u32 block = code.block_of(index);
  u32 earlier = index - 1;
  if (code.blocks()[block].first == index) {
    const auto edges = code.predecessors(block);
    if (edges.size() != 1 || edges[0].from == FunctionCode::elsewhere) return {};
    earlier = code.blocks()[edges[0].from].last;
  }
  return code.flow_of(earlier) == Flow::call ? std::nullopt : std::optional(earlier);
}

}  // namespace

std::optional<at_place> place_of_sum(Isa isa, std::span<const Term> terms, u64 constant,
                                     MemoryOperand::Segment segment) {
  constexpr std::array segments{AT_NO_REGISTER, AT_REGISTER_FS, AT_REGISTER_GS};
  constexpr std::array forms{AT_INDEX_WHOLE, AT_INDEX_UNSIGNED_32, AT_INDEX_SIGNED_32};
  constexpr u64 minus = ~u64{0};
  // A factor becomes a shift for each of its bits: three times a register is once and twice that.
  std::vector<Term> shifted;
  for (const Term& term : terms) {
    if (term.number == no_register) continue;
    if (term.part == Term::Part::page || (term.number == instruction_start && !is_plain(term)))
      return {};
    if (term.factor == minus && term.part == Term::Part::whole) {
      shifted.push_back(term);
      continue;
    }
    for (u64 rest = term.factor; rest != 0; rest &= rest - 1)
      shifted.push_back({term.number, rest & -rest, term.part});
  }

  at_place place{static_cast<std::int64_t>(constant),
                 AT_NO_REGISTER,
                 {{AT_NO_REGISTER, 0, 0}, {AT_NO_REGISTER, 0, 0}},
                 static_cast<u8>(segments.at(static_cast<u8>(segment)))};
  auto base = std::ranges::find(shifted, instruction_start, &Term::number);
  if (base == shifted.end()) base = std::ranges::find_if(shifted, is_plain);
  if (base != shifted.end()) {
    place.base = recipe_number(isa, base->number);
    shifted.erase(base);
  }
  if (shifted.size() > std::size(place.indexes)) return {};
  for (std::size_t i = 0; i < shifted.size(); ++i) {
    const auto [number, factor, part] = shifted[i];
    place.indexes[i] = {
        recipe_number(isa, number),
        static_cast<u8>(factor == minus ? AT_INDEX_NEGATED : forms.at(static_cast<u8>(part))),
        static_cast<u8>(std::countr_zero(factor))};
  }
  return place;
}

std::optional<TracedAddress> trace_address(const FunctionCode& code, u32 index, bool may_reread) {
  // A managed runtime has many checks between one load and the next.
  constexpr u32 most_steps = 32;
  const Instruction load = code.instruction(index);
  if (!load.memory || !is_traceable(*load.memory)) return {};
  AddressTrace trace(load, may_reread);
  std::optional<u32> earlier = only_predecessor(code, index);
  for (u32 steps = 0; earlier && steps < most_steps; ++steps) {
    const std::int64_t offset = std::int64_t{code.offset_of(*earlier)} - code.offset_of(index);
    if (!trace.step_back(code.instruction(*earlier), offset)) break;
    if (auto address = trace.result(code.isa())) return address;
    earlier = only_predecessor(code, *earlier);
  }
  return {};
}

}  // namespace addrtop::decode
