#include "decode/function_code.h"

#include <algorithm>
#include <cstring>

#include "decode/backward_slice.h"

namespace addrtop::decode {
namespace {

// How far from an access the instructions that belong to it are looked for.
constexpr std::size_t neighbours = 8;

bool has_target(Flow flow) { return flow == Flow::branch || flow == Flow::jump; }
bool goes_on(Flow flow) { return flow == Flow::next || flow == Flow::branch || flow == Flow::call; }

bool is_same_way(at_way first, const at_way& second) {
  first.when = second.when;
  return std::memcmp(&first, &second, sizeof first) == 0;
}

}  // namespace

FunctionCode::FunctionCode(Isa isa, u64 start, std::vector<u8> bytes)
    : isa_(isa), start_(start), bytes_(std::move(bytes)) {
  for (u32 offset = 0; offset < bytes_.size();) {
    const auto instruction = decode_instruction(isa_, Code(bytes_).subspan(offset));
    if (!instruction || instruction->flow == Flow::computed_jump) has_hidden_jumps_ = true;
    if (!instruction) break;
    const u64 target = start_ + offset + static_cast<u64>(instruction->target);
    if (has_target(instruction->flow)) jumps_.push_back({target, steps_.size()});
    steps_.push_back({offset, instruction->flow, instruction->is_padding, target});
    offset += instruction->length;
  }
  std::ranges::stable_sort(jumps_, {}, &Jump::target);
}

std::size_t FunctionCode::memory_used() const {
  return sizeof *this + bytes_.capacity() + steps_.capacity() * sizeof(Step) +
         jumps_.capacity() * sizeof(Jump);
}

std::vector<FunctionCode::Exit> FunctionCode::exits() const {
  std::vector<Exit> exits;
  for (const Jump& jump : jumps_) {
    if (!contains(jump.target))
      exits.push_back({jump.target, steps_[jump.source].flow == Flow::branch});
  }
  return exits;
}

void FunctionCode::add_entries_from(const FunctionCode& other) {
  for (const Jump& jump : other.jumps_) {
    if (contains(jump.target)) jumps_.push_back({jump.target, from_elsewhere});
  }
  std::ranges::stable_sort(jumps_, {}, &Jump::target);
}

Instruction FunctionCode::decode(std::size_t step) const {
  return decode_instruction(isa_, Code(bytes_).subspan(steps_[step].offset)).value();
}

std::span<const FunctionCode::Jump> FunctionCode::jumps_to(std::size_t step) const {
  const u64 target = start_ + steps_[step].offset;
  return {std::ranges::lower_bound(jumps_, target, {}, &Jump::target),
          std::ranges::upper_bound(jumps_, target, {}, &Jump::target)};
}

// Nothing runs the padding after a jump or a return.
bool FunctionCode::is_fallen_into(std::size_t step) const {
  std::size_t before = step - 1;
  while (before != 0 && steps_[before].is_padding && jumps_to(before).empty()) --before;
  return goes_on(steps_[before].flow);
}

// This tells a loop from a block that lies further on, and jumps back only to rejoin.
bool FunctionCode::leads_forward_to(std::size_t first, std::size_t last) const {
  std::vector<bool> reached(last - first + 1);
  reached[0] = true;
  for (std::size_t step = first; step < last; ++step) {
    if (!reached[step - first]) continue;
    const Step& here = steps_[step];
    if (here.flow == Flow::computed_jump) return true;
    if (goes_on(here.flow)) reached[step + 1 - first] = true;
    if (!has_target(here.flow) || !contains(here.target)) continue;
    const auto target = static_cast<std::size_t>(
        std::ranges::lower_bound(steps_, here.target - start_, {}, &Step::offset) - steps_.begin());
    if (target > step && target <= last) reached[target - first] = true;
  }
  return reached.back();
}

// With what the instructions around it tell.
at_way FunctionCode::access_of(std::size_t step, const Instruction& instruction) const {
  at_way way = instruction.access;
  if (way.op == AT_OP_LOAD && at_gives_address(&way) && is_stored_back(step, instruction))
    way.op |= AT_OP_STORE;
  if ((way.access & 0xfU) != AT_REGISTER_OVERWRITTEN || instruction.written == always) return way;
  BackwardSlice slice(instruction);
  for (std::size_t after = step; after != 0 && step - after < neighbours; --after) {
    const Step& before = steps_[after - 1];
    if (!jumps_to(after).empty() || (before.flow != Flow::next && before.flow != Flow::branch) ||
        !slice.step_back(decode(after - 1), std::int64_t{before.offset} - steps_[step].offset)) {
      break;
    }
    if (const auto found = slice.way()) return *found;
  }
  return way;
}

// In `count++` the load waits for the line, and the store then costs nothing and is seldom sampled.
bool FunctionCode::is_stored_back(std::size_t step, const Instruction& load) const {
  const auto place_of = [this](std::size_t index, at_way way) {
    if (way.base == AT_REGISTER_IP) way.displacement += steps_[index].offset;
    way.op = 0;
    return way;
  };
  const at_way place = place_of(step, load.access);
  u64 written = load.written;
  for (std::size_t next = step + 1; next < std::min(steps_.size(), step + neighbours); ++next) {
    const auto is_changed = [written](u8 number) {
      return number < AT_REGISTER_IP && (written >> number & 1) != 0;
    };
    if (steps_[next - 1].flow != Flow::next || is_changed(place.base) || is_changed(place.index))
      break;
    const Instruction later = decode(next);
    if (later.access.op == AT_OP_STORE && later.written == 0 &&
        is_same_way(place_of(next, later.access), place)) {
      return true;
    }
    written |= later.written;
  }
  return false;
}

void FunctionCode::add_arrival(std::size_t source, std::size_t step, bool is_taken,
                               std::vector<Arrival>& arrivals) const {
  const bool closes_loop = source >= step && leads_forward_to(step, source);
  bool is_certain = !has_hidden_jumps_ && jumps_to(step).empty();
  Instruction last = decode(source);
  const u64 when = is_taken ? last.taken_when : last.passed_when;
  // The branches that test no flag, such as `loop`, neither fuse nor leave the registers alone.
  if (when != always && source != 0 && decode(source - 1).fuses) {
    is_certain = is_certain && jumps_to(source).empty();
    last = decode(--source);
  }

  at_way way = access_of(source, last);
  way.when = when;
  way.ip_offset = std::int64_t{steps_[source].offset} - steps_[step].offset;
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
  arrivals.push_back({way, way.access != AT_NO_MEMORY_OPERAND, closes_loop});
}

std::vector<FunctionCode::Arrival> FunctionCode::arrivals_at(std::size_t step) const {
  // Each costs a search, and so many are ambiguous anyway.
  constexpr std::size_t most_jumps = 32;
  constexpr at_way unknown = way_without_address(AT_UNKNOWN_PREDECESSOR);
  std::vector<Arrival> arrivals;
  if (jumps_to(step).size() > most_jumps) return arrivals;
  if (step == 0 || steps_[step - 1].flow == Flow::call) {
    arrivals.push_back({unknown, true});
  } else if (is_fallen_into(step)) {
    add_arrival(step - 1, step, false, arrivals);
  }
  for (const Jump& jump : jumps_to(step)) {
    if (jump.source == from_elsewhere) {
      arrivals.push_back({unknown, false});
    } else {
      add_arrival(jump.source, step, true, arrivals);
    }
  }
  return arrivals;
}

// A loop turns more often than it is entered, and an interrupt mostly finds a thread waiting for
// memory. Where that leaves several ways, none is chosen.
at_way FunctionCode::likeliest(std::span<const Arrival> arrivals, u32 conditions) {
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

Ways FunctionCode::ways_to(u64 address) const {
  const auto found = std::ranges::lower_bound(steps_, address - start_, {}, &Step::offset);
  if (found == steps_.end() || found->offset != address - start_) return no_ways(AT_NO_BOUNDARIES);
  const auto step = static_cast<std::size_t>(found - steps_.begin());
  const std::vector<Arrival> arrivals = arrivals_at(step);

  // A repeating instruction is interrupted midway, with its registers at the next element.
  Instruction sampled = decode(step);
  sampled.access.displacement = 0;

  std::vector<at_way> ways;
  for (u32 conditions = 0; conditions < AT_CONDITION_SETS; ++conditions) {
    const bool is_midway = sampled.repeats && (conditions & AT_COUNT_LEFT) != 0;
    at_way way = is_midway ? sampled.access : likeliest(arrivals, conditions);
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
