#include "decode/address_trace.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "binary/architecture.h"

namespace addrtop::decode {
namespace {

// The values that are loaded again go by the numbers from this one on.
constexpr Register first_reread = instruction_start + 2;
constexpr Register cut_value = instruction_start + 1;

bool is_plain(const Term& term) { return term.factor == 1 && term.part == Term::Part::whole; }

// A register that gets another's whole value, or its own, plus a number. That can be undone.
struct Move {
  Register to;
  Register from;
  u64 distance;
};

std::optional<Move> move_of(const Instruction& instruction, Isa isa) {
  const auto move = [](Register to, const Sum& sum) -> std::optional<Move> {
    const auto& [first, second] = sum.terms;
    if (set_of(to) == 0 || set_of(first.number) == 0 || !is_plain(first) ||
        second.number != no_register)
      return {};
    return Move{to, first.number, sum.constant};
  };
  if (instruction.result) return move(instruction.destinations[0], *instruction.result);
  // On x86 a derivation from a whole register is exact, as those of `inc` and `sub` are.
  const auto& derivation = instruction.derivation;
  if (isa == Isa::x86_64 && derivation && derivation->kind == Derivation::Kind::sum &&
      !derivation->with_loaded)
    return move(derivation->to, derivation->from);
  return {};
}

u8 recipe_number(Isa isa, Register number) {
  if (number == instruction_start) return AT_REGISTER_IP;
  if (number == cut_value) return AT_REGISTER_CUT;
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
  AddressTrace(Isa isa, const Instruction& load, bool may_reread)
      : isa_(isa), may_reread_(may_reread) {
    for (Register number = 0; number < instruction_start; ++number) {
      if (!is_among(load.written(), number)) survivors_[number] = {number, 0};
    }
    start_address(*load.memory, 0);
    if (load.memory->stores) stores_.push_back(*load.memory);
  }

  // Takes in the next instruction backward; `offset` leads from the load to it. Returns whether the
  // address may still be found.
  bool step_back(const Instruction& earlier, std::int64_t offset);
  // Nothing until every term is known.
  [[nodiscard]] std::optional<TracedAddress> result() const;

 private:
  // A value as a register after the load, plus a number.
  struct Survivor {
    Register number = no_register;
    u64 distance = 0;
  };
  struct Address {
    MemoryOperand memory;
    u64 constant = 0;
    std::vector<Term> pending{};  // in terms of the registers before the present instruction
    std::vector<Term> settled{};  // in terms of the registers after the load
  };

  // The value `cut_value`: the low `width` bits of a register that is shifted down, and masked.
  struct CutValue {
    Register number;  // before the present instruction, or if it is settled after the load
    int shift = 0;
    int width = 64;
    Register mask = no_register;  // after the load
    bool is_settled = false;
  };

  [[nodiscard]] bool survives(const Term& term) const;
  void undo(const Instruction& earlier);
  void add(Address& address, Term term) const;
  void add(Address& address, const Sum& sum, u64 factor, std::int64_t offset) const;
  void start_address(const MemoryOperand& memory, std::int64_t offset);
  [[nodiscard]] Register unchanged_survivor(Register number) const;
  bool trace_cut(const Instruction& earlier);
  [[nodiscard]] bool can_reread(const Instruction& earlier, Register number) const;

  Isa isa_;
  bool may_reread_;
  std::array<Survivor, instruction_start> survivors_{};  // of each register before the instruction
  std::vector<MemoryOperand> stores_;                    // from that instruction to the load
  std::vector<Address> addresses_;                       // the load's, and then each reread's
  std::optional<CutValue> cut_;
};

bool AddressTrace::survives(const Term& term) const {
  if (set_of(term.number) == 0) return true;
  const auto [number, distance] = survivors_[term.number];
  return number != no_register && (distance == 0 || term.part == Term::Part::whole);
}

void AddressTrace::undo(const Instruction& earlier) {
  const auto move = move_of(earlier, isa_);
  const Survivor moved = move ? survivors_[move->to] : Survivor{};
  for (Register number = 0; number < instruction_start; ++number) {
    if (is_among(earlier.written(), number)) survivors_[number] = {};
  }
  if (move && survivors_[move->from].number == no_register)
    survivors_[move->from] = {moved.number, moved.distance - move->distance};
}

void AddressTrace::add(Address& address, Term term) const {
  if (term.number == no_register) return;
  const bool is_settled = survives(term);
  if (is_settled && set_of(term.number) != 0) {
    address.constant += survivors_[term.number].distance * term.factor;
    term.number = survivors_[term.number].number;
  }
  std::vector<Term>& terms = is_settled ? address.settled : address.pending;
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
  if (!may_reread_ || addresses_.size() > AT_MOST_REREADS || !earlier.memory ||
      !is_traceable(*earlier.memory) || earlier.step)
    return false;
  const MemoryOperand& memory = *earlier.memory;
  const bool loads =
      earlier.destinations[0] == number && earlier.filling != Instruction::Filling::unknown;
  const bool spills = earlier.sources[0] == number && earlier.sources[1] == no_register &&
                      earlier.written() == 0 && !memory.loads && memory.width == sizeof(u64) &&
                      survives(memory.address.terms[0]) && survives(memory.address.terms[1]);
  return (loads || spills) && std::ranges::none_of(stores_, [&](const MemoryOperand& store) {
           return may_overlap(store, memory);
         });
}

Register AddressTrace::unchanged_survivor(Register number) const {
  return set_of(number) != 0 && survivors_[number].distance == 0 ? survivors_[number].number
                                                                 : no_register;
}

// Returns whether the cut may still be found.
bool AddressTrace::trace_cut(const Instruction& earlier) {
  if (!cut_ || cut_->is_settled) return true;
  CutValue& value = *cut_;
  const auto keep_low_bits = [&value](int width) {
    value.width = std::min(value.width, width - value.shift);
  };
  if (const auto& cut = earlier.cut; cut && cut->number == value.number) {
    if (cut->mask != no_register) {
      if (value.shift != 0 || value.mask != no_register) return false;
      value.mask = unchanged_survivor(cut->mask);
      if (value.mask == no_register) return false;
    }
    value.shift += cut->shift;
    keep_low_bits(cut->width);
  } else if (is_among(earlier.written(), value.number)) {
    if (!earlier.result || earlier.destinations[0] != value.number) return false;
    const auto& [source, second] = earlier.result->terms;
    const bool is_narrowed = source.part == Term::Part::unsigned_32;
    if (second.number != no_register || earlier.result->constant != 0 || source.factor != 1 ||
        set_of(source.number) == 0 || (!is_narrowed && source.part != Term::Part::whole))
      return false;
    if (is_narrowed) keep_low_bits(32);
    value.number = source.number;
  }
  if (const Register survivor = unchanged_survivor(value.number); survivor != no_register) {
    value.number = survivor;
    value.is_settled = true;
  }
  return value.width > 0;
}

bool AddressTrace::step_back(const Instruction& earlier, std::int64_t offset) {
  std::optional<Sum> sum = earlier.result;
  Register target = earlier.destinations[0];
  if (const auto move = move_of(earlier, isa_)) {
    sum = {{Term{move->from}}, move->distance};
    target = move->to;
  }
  const auto reread = static_cast<Register>(first_reread + addresses_.size() - 1);
  bool needs_reread = false;
  const bool may_cut = earlier.cut && !cut_;
  undo(earlier);
  for (Address& address : addresses_) {
    for (Term term : std::exchange(address.pending, {})) {
      if (can_reread(earlier, term.number)) {
        needs_reread = true;
        if (earlier.filling == Instruction::Filling::with_sign_of_32 &&
            term.part == Term::Part::whole)
          term.part = Term::Part::signed_32;
        add(address, {reread, term.factor, term.part});
      } else if (!is_among(earlier.written(), term.number)) {
        add(address, term);
      } else if (sum && target == term.number && term.part == Term::Part::whole) {
        add(address, *sum, term.factor, offset);
      } else if (may_cut && earlier.cut->number == term.number) {
        cut_ = {term.number};
        add(address, {cut_value, term.factor, term.part});
      } else {
        return false;
      }
    }
  }
  if (!trace_cut(earlier)) return false;
  if (!earlier.memory) return true;
  if (needs_reread) start_address(*earlier.memory, offset);
  if (earlier.memory->stores) stores_.push_back(*earlier.memory);
  return true;
}

std::optional<TracedAddress> AddressTrace::result() const {
  TracedAddress traced{};
  if (cut_) {
    if (!cut_->is_settled) return {};
    traced.cut = {recipe_number(isa_, cut_->number), static_cast<u8>(cut_->shift),
                  static_cast<u8>(64 - cut_->width),
                  cut_->mask != no_register ? recipe_number(isa_, cut_->mask) : u8{AT_NO_REGISTER}};
  }
  for (const Address& address : addresses_) {
    if (!address.pending.empty()) return {};
    const auto place =
        place_of_sum(isa_, address.settled, address.constant, address.memory.segment);
    if (!place) return {};
    if (&address == &addresses_.front()) {
      traced.place = *place;
    } else {
      traced.rereads.push_back({*place, static_cast<u8>(address.memory.width)});
    }
  }
  return traced;
}

bool is_same_place(const at_place& first, const at_place& second) {
  return std::memcmp(&first, &second, sizeof first) == 0;
}

bool is_same_address(const TracedAddress& first, const TracedAddress& second) {
  return is_same_place(first.place, second.place) && is_same_cut(first.cut, second.cut) &&
         std::ranges::equal(first.rereads, second.rereads, [](const auto& one, const auto& other) {
           return is_same_place(one.place, other.place) && one.width == other.width;
         });
}

// The instructions that may have run just before the one at `index`; none if any is unknown.
std::vector<u32> instructions_before(const FunctionCode& code, u32 index) {
  if (index == 0 || code.flow_of(index - 1) == Flow::call) return {};
  const u32 block = code.block_of(index);
  if (code.blocks()[block].first != index) return {index - 1};
  std::vector<u32> sources;
  for (const FunctionCode::Edge& edge : code.predecessors(block)) {
    if (edge.from == FunctionCode::elsewhere) return {};
    sources.push_back(code.blocks()[edge.from].last);
  }
  return sources;
}

}  // namespace

bool is_same_cut(const std::optional<at_cut>& first, const std::optional<at_cut>& second) {
  if (!first || !second) return !first && !second;
  return std::bit_cast<u32>(*first) == std::bit_cast<u32>(*second);
}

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
  constexpr u32 most_steps = 64;
  const Instruction load = code.instruction(index);
  if (!load.memory || !is_traceable(*load.memory)) return {};
  std::optional<TracedAddress> agreed;
  std::vector<std::pair<u32, AddressTrace>> open{{index, {code.isa(), load, may_reread}}};
  for (u32 steps = 0; !open.empty();) {
    const auto [later, so_far] = std::move(open.back());
    open.pop_back();
    const std::vector<u32> sources = instructions_before(code, later);
    if (sources.empty()) return {};
    for (const u32 earlier : sources) {
      AddressTrace trace = so_far;
      const std::int64_t offset = std::int64_t{code.offset_of(earlier)} - code.offset_of(index);
      if (++steps > most_steps || !trace.step_back(code.instruction(earlier), offset)) return {};
      const auto address = trace.result();
      if (address && agreed && !is_same_address(*address, *agreed)) return {};
      if (address) {
        agreed = address;
      } else {
        open.emplace_back(earlier, std::move(trace));
      }
    }
  }
  return agreed;
}

}  // namespace addrtop::decode
