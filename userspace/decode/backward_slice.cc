#include "decode/backward_slice.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace addrtop::decode {
namespace {

bool is_among(u64 registers, u8 number) {
  return number < AT_REGISTER_IP && (registers >> number & 1) != 0;
}

bool is_plain(const Term& term) { return term.factor == 1 && term.form == AT_INDEX_WHOLE; }

bool is_copy_of(const Sum& sum, u8 number) {
  return sum.constant == 0 && sum.terms[0].number == number && is_plain(sum.terms[0]) &&
         sum.terms[1].number == AT_NO_REGISTER;
}

}  // namespace

BackwardSlice::BackwardSlice(const Instruction& load)
    : way_(load.access), overwritten_(load.written) {
  add({way_.base, 1});
  add({way_.index, u64{1} << way_.shift});
}

void BackwardSlice::add(Term term) {
  if (term.number == AT_NO_REGISTER) return;
  std::vector<Term>& terms = is_among(overwritten_, term.number) ? pending_ : settled_;
  for (Term& known : terms) {
    if (known.number != term.number || known.form != term.form) continue;
    known.factor += term.factor;
    return;
  }
  terms.push_back(term);
}

bool BackwardSlice::step_back(const Instruction& earlier, std::int64_t offset) {
  const std::optional<Sum>& sum = earlier.sum;
  std::vector<Term> unresolved;
  for (Term term : std::exchange(pending_, {})) {
    // A copy that survives serves as well as the register itself.
    if (sum && is_copy_of(*sum, term.number) && !is_among(overwritten_, sum->target)) {
      term.number = sum->target;
      add(term);
    } else {
      unresolved.push_back(term);
    }
  }
  overwritten_ |= earlier.written;
  for (const Term& term : unresolved) {
    if (!is_among(earlier.written, term.number)) {
      add(term);
      continue;
    }
    if (!sum || sum->target != term.number || term.form != AT_INDEX_WHOLE) return false;
    u64 constant = sum->constant;
    for (const Term& part : sum->terms) {
      add({part.number, part.factor * term.factor, part.form});
      if (part.number == AT_REGISTER_IP) constant += static_cast<u64>(offset);
    }
    way_.displacement =
        static_cast<std::int64_t>(static_cast<u64>(way_.displacement) + constant * term.factor);
  }
  return true;
}

std::optional<at_way> BackwardSlice::way() const {
  if (!pending_.empty() || settled_.size() > 2 || way_.dropped_bits != 0) return {};
  const auto is_ip = [](const Term& term) { return term.number == AT_REGISTER_IP; };
  Term base = settled_.empty() ? Term{} : settled_[0];
  Term index = settled_.size() < 2 ? Term{} : settled_[1];
  if (!is_plain(base) || is_ip(index)) std::swap(base, index);
  // Three times a register is once and twice that register.
  if (base.number == AT_NO_REGISTER && index.form == AT_INDEX_WHOLE && index.factor % 2 == 1) {
    base.number = index.number;
    --index.factor;
  }
  if (index.number == AT_NO_REGISTER) index = {};
  if (!is_plain(base) || is_ip(index) || !std::has_single_bit(index.factor)) return {};
  at_way way = way_;
  way.base = base.number;
  way.index = index.number;
  way.index_form = index.form;
  way.shift = static_cast<u8>(std::countr_zero(index.factor));
  way.access = at_with_recovery(way.access, AT_RECOVERED);
  return way;
}

}  // namespace addrtop::decode
