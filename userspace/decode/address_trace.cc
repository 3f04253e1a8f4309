#include "decode/address_trace.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace addrtop::decode {
namespace {

bool is_plain(const Term& term) { return term.factor == 1 && term.part == Term::Part::whole; }

bool is_copy_of(const Sum& sum, Register number) {
  return sum.constant == 0 && sum.terms[0].number == number && is_plain(sum.terms[0]) &&
         sum.terms[1].number == no_register;
}

}  // namespace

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

}  // namespace addrtop::decode
