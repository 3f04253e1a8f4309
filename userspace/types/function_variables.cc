#include "types/function_variables.h"

#include <numeric>

#include "types/pointers.h"

namespace addrtop::types {

using decode::no_register;
using decode::Register;

// The simple forms of a DWARF location. The others compute a value that no register has.
struct Place {
  enum class Form : u8 { in_register, in_memory, computed };

  Form form;
  Register base;  // no_register stands for the canonical frame address
  i64 offset = 0;
};

namespace {

struct AddressRange {
  Dwarf_Addr start;
  Dwarf_Addr end;
};

std::optional<Place> place_of(std::span<const Dwarf_Op> steps, std::optional<Place> frame_base) {
  const bool is_computed = steps.size() == 2 && steps[1].atom == DW_OP_stack_value;
  if (steps.size() != 1 && !is_computed) return {};
  const Dwarf_Op& step = steps[0];
  const Place::Form form = is_computed ? Place::Form::computed : Place::Form::in_memory;
  const auto offset = static_cast<i64>(step.number);
  if (step.atom == DW_OP_call_frame_cfa) return Place{form, no_register};
  if (step.atom >= DW_OP_reg0 && step.atom <= DW_OP_reg31)
    return Place{Place::Form::in_register, static_cast<Register>(step.atom - DW_OP_reg0)};
  if (step.atom >= DW_OP_breg0 && step.atom <= DW_OP_breg31)
    return Place{form, static_cast<Register>(step.atom - DW_OP_breg0), offset};
  if (step.atom != DW_OP_fbreg || !frame_base) return {};
  return Place{form, frame_base->base,
               static_cast<i64>(static_cast<u64>(frame_base->offset) + step.number)};
}

// Replaces each value on entry by the number of its register. Returns false if it is no register's.
bool resolve_entry_values(Dwarf_Attribute location, std::span<const Dwarf_Op> steps,
                          std::vector<Dwarf_Op>& resolved) {
  for (const Dwarf_Op& step : steps) {
    resolved.push_back(step);
    if (step.atom != DW_OP_entry_value && step.atom != DW_OP_GNU_entry_value) continue;
    Dwarf_Attribute inner;
    Dwarf_Block block;
    if (dwarf_getlocation_attr(&location, &step, &inner) != 0 ||
        dwarf_formblock(&inner, &block) != 0 || block.length != 1 || block.data[0] < DW_OP_reg0 ||
        block.data[0] > DW_OP_reg31)
      return false;
    resolved.back().atom = DW_OP_entry_value;
    resolved.back().number = static_cast<u64>(block.data[0] - DW_OP_reg0);
  }
  return true;
}

}  // namespace

class FunctionVariables::Collector {
 public:
  Collector(FunctionVariables& result, DwarfMemory& memory, const decode::FunctionCode& code,
            std::span<const decode::Instruction> instructions, Register sp)
      : result_(result),
        memory_(memory),
        code_(code),
        instructions_(instructions),
        sp_(sp),
        starts_block_(instructions.size()) {
    for (const auto& block : code.blocks()) starts_block_[block.first] = true;
  }

  void collect(Dwarf_Die function) {
    frame_base_ = place_of(dwarf::expression(function, DW_AT_frame_base), {});
    read_scope(function, {}, 0);
  }

 private:
  // The variable that is being read. Its type and name are worked out only if it has a place here.
  struct Variable {
    Dwarf_Die entry;
    const Type* type = nullptr;
    const std::string* name = nullptr;            // null for a library's
    std::vector<std::pair<u64, Value>> values{};  // by offset
  };

  void read_scope(Dwarf_Die scope, const std::vector<AddressRange>& outer_ranges, int depth) {
    if (depth == dwarf::max_depth) return;
    std::vector<AddressRange> ranges;
    dwarf::for_each_range(scope, [&ranges](u64 start, u64 end) { ranges.push_back({start, end}); });
    const bool is_function = dwarf::tag_of(scope) != DW_TAG_lexical_block;
    if (is_function) functions_.push_back(scope);
    if (is_function && depth != 0) note_constructed(class_constructed_by(scope), ranges);
    // A scope's own variables come before those of the scopes within it.
    std::vector<Dwarf_Die> inner_scopes;
    const std::vector<AddressRange>& extent =
        ranges.empty() && !is_function ? outer_ranges : ranges;
    dwarf::for_each_child(scope, [&](Dwarf_Die child) {
      switch (dwarf::tag_of(child)) {
        case DW_TAG_variable:
        case DW_TAG_formal_parameter: return read_variable(child, extent);
        case DW_TAG_call_site: return read_call(child, DW_AT_call_return_pc, DW_AT_call_origin);
        case DW_TAG_GNU_call_site: return read_call(child, DW_AT_low_pc, DW_AT_abstract_origin);
        case DW_TAG_lexical_block:
        case DW_TAG_inlined_subroutine: return inner_scopes.push_back(child);
        default: return;
      }
    });
    for (const Dwarf_Die& inner : inner_scopes) read_scope(inner, extent, depth + 1);
    if (is_function) functions_.pop_back();
  }

  // Null unless the inlined function is a constructor of one of the user's classes.
  const Type* class_constructed_by(Dwarf_Die inlined) {
    const auto origin = dwarf::reference(inlined, DW_AT_abstract_origin);
    const auto self = origin ? dwarf::reference(*origin, DW_AT_object_pointer) : std::nullopt;
    if (!self) return nullptr;
    const std::string_view name = dwarf::text(*origin, DW_AT_name);
    if (name.starts_with('_')) return nullptr;
    auto& reader = memory_.program().reader;
    const Type& type = reader.target_of(reader.type_of(*self));
    const auto plain = [](std::string_view text) { return text.substr(0, text.find('<')); };
    return type.is_users_record() && plain(type.own_name) == plain(name) ? &type : nullptr;
  }

  // What is inlined into a constructor comes later, and takes its own instructions back.
  void note_constructed(const Type* type, std::span<const AddressRange> ranges) {
    std::vector<const Type*>& constructed = result_.constructed_;
    if (type == nullptr && constructed.empty()) return;
    constructed.resize(instructions_.size());
    for (const auto& [start, end] : ranges) {
      for (u32 index = code_.count_before(start); index < code_.count_before(end); ++index)
        constructed[index] = type;
    }
  }

  void read_call(Dwarf_Die site, unsigned return_address, unsigned origin) {
    Dwarf_Attribute attribute;
    Dwarf_Addr address = 0;
    const auto callee = dwarf::reference(site, origin);
    if (callee && dwarf_formaddr(dwarf_attr(&site, return_address, &attribute), &address) == 0)
      result_.callees_.try_emplace(address, *callee);
  }

  void read_variable(Dwarf_Die entry, const std::vector<AddressRange>& scope) {
    auto location = dwarf::location(entry);
    if (!location) return;
    Variable variable{entry};
    Dwarf_Addr base = 0;
    AddressRange range{};
    Dwarf_Op* steps = nullptr;
    std::size_t count = 0;
    for (ptrdiff_t next = 0; (next = dwarf_getlocations(&*location, next, &base, &range.start,
                                                        &range.end, &steps, &count)) > 0;) {
      const bool is_throughout = range.end == ~u64{0};
      // gcc does not notice when the register of a nameless parameter is put to another use.
      if (is_throughout && dwarf::text(entry, DW_AT_name).empty()) return;
      for (const AddressRange part :
           is_throughout ? std::span(scope) : std::span<const AddressRange>(&range, 1))
        read_pieces(variable, {steps, count}, part);
    }
  }

  void read_pieces(Variable& variable, std::span<const Dwarf_Op> steps, AddressRange range) {
    const u32 first = code_.count_before(range.start);
    u32 end = code_.count_before(range.end);
    // gcc gives an empty range to a variable that lives only between two instructions. Where ways
    // meet, that may be true of just one of them.
    if (range.start == range.end && code_.index_at(range.start) && !starts_block_[first]) ++end;
    for (u64 offset = 0; first < end && !steps.empty();) {
      const auto piece = std::ranges::find(steps, u8{DW_OP_piece}, &Dwarf_Op::atom);
      const auto length = static_cast<std::size_t>(piece - steps.begin());
      const u64 size = piece != steps.end() ? piece->number : 0;
      const auto place = place_of(steps.first(length), frame_base_);
      if (place) add(variable, *place, offset, size, first, end);
      const bool is_on_heap = place && place->form == Place::Form::in_memory &&
                              place->base != no_register && place->base != sp_;
      if ((!place || is_on_heap) && length != 0 && (size == 0 || size == pointer_size))
        add_computed(variable, steps.first(length), offset, first, end);
      offset += size;
      steps = steps.subspan(std::min(length + 1, steps.size()));
    }
  }

  void add(Variable& variable, Place place, u64 offset, u64 size, u32 first, u32 end) {
    if (variable.type == nullptr) describe(variable);
    const Type& type = *variable.type;
    const bool is_on_stack = place.base == no_register || place.base == sp_;
    if (place.form == Place::Form::in_memory) {
      const Value whole = Value::variable(type, offset, variable.name);
      result_.on_stack_.push_back(
          {first, end, place.base, place.offset, size != 0 ? size : type.size, whole});
      if (!is_on_stack && size == 0 && type.is(Type::Kind::record)) claim(place, whole, first, end);
      return;
    }
    if (size != 0 && size != pointer_size) return;
    const Value value = value_of(variable, offset);
    if (!is_on_stack) {
      claim(place, value, first, end);
      // clang may give no place to a parameter until after the head of a loop that changes it.
      if (first != 0 && functions_.size() == 1 &&
          dwarf::tag_of(variable.entry) == DW_TAG_formal_parameter &&
          is_kept_until(place.base, first))
        claim(place, value, 0, 1);
    } else if (value.is(Value::Kind::pointer) && value.type->is(Type::Kind::record)) {
      // A temporary has no variable, but the `this` of its inlined methods tells where it is.
      result_.on_stack_.push_back({first, end, place.base, place.offset, value.type->size,
                                   Value::variable(*value.type, 0, nullptr)});
    }
  }

  void add_computed(Variable& variable, std::span<const Dwarf_Op> steps, u64 offset, u32 first,
                    u32 end) {
    // Most such variables are numbers, which need no names.
    if (!memory_.program().reader.type_of(variable.entry).is(Type::Kind::pointer)) return;
    if (variable.type == nullptr) describe(variable);
    ComputedPointer pointer{first, end, value_of(variable, offset), {}};
    if (pointer.declared.is(Value::Kind::pointer) && pointer.declared.type->is_users_record() &&
        resolve_entry_values(dwarf::location(variable.entry).value(), steps, pointer.steps))
      result_.computed_.push_back(std::move(pointer));
  }

  // Whether a register's value at the function's start falls through to an instruction.
  [[nodiscard]] bool is_kept_until(Register number, u32 index) const {
    return std::ranges::all_of(
        instructions_.first(index), [number](const decode::Instruction& each) {
          return (each.flow == decode::Flow::next || each.flow == decode::Flow::branch) &&
                 !decode::is_among(each.written(), number);
        });
  }

  void describe(Variable& variable) {
    variable.type = &memory_.program().reader.type_of(variable.entry);
    const std::string_view name = dwarf::text(variable.entry, DW_AT_name);
    // Go calls its nameless results "~r0", and the addresses of captured variables "&name".
    const bool is_users = !name.empty() && !name.starts_with("__") && !name.starts_with('~') &&
                          name != "this" && !is_in_library();
    if (is_users)
      variable.name = memory_.intern(std::string(name.substr(name.starts_with('&') ? 1 : 0)));
  }

  bool is_in_library() {
    const auto origin =
        dwarf::reference(functions_.back(), DW_AT_abstract_origin).value_or(functions_.back());
    const auto [known, is_new] = library_functions_.try_emplace(origin.addr);
    if (is_new) known->second = memory_.program().reader.is_in_library(origin);
    return known->second;
  }

  Value value_of(Variable& variable, u64 offset) {
    for (const auto& [known_offset, value] : variable.values) {
      if (known_offset == offset) return value;
    }
    Value value = memory_.value_in(*variable.type, offset, variable.name);
    if (value.is(Value::Kind::pointer) && is_erased(*value.type)) {
      for (auto function = functions_.rbegin(); function != functions_.rend(); ++function) {
        const Type* node = memory_.program().containers.node_in(*function, *value.type);
        if (node == nullptr) continue;
        value = Value::pointer_to(*node, 0, Extent::unknown);
        break;
      }
    }
    // A library passes anything about as bytes.
    if (value.is(Value::Kind::pointer) && value.type->is_byte() && value.extent != Extent::array &&
        is_in_library())
      value = {.kind = Value::Kind::untyped};
    return variable.values.emplace_back(offset, value).second;
  }

  void claim(Place place, const Value& value, u32 first, u32 end) {
    if (!value.is(Value::Kind::pointer) && !value.is(Value::Kind::untyped)) return;
    // The higher numbers of x86 are those of its vector registers.
    if (place.base > (code_.isa() == decode::Isa::arm64 ? 30 : 15)) return;
    const Value in_register = value.shifted(-static_cast<u64>(place.offset));
    for (u32 index = first; index < end; ++index) {
      if (index == first || starts_block_[index] ||
          instructions_[index - 1].flow == decode::Flow::call ||
          decode::is_among(instructions_[index - 1].written(), place.base)) {
        result_.claims_.push_back({index, place.base, in_register});
      }
    }
  }

  FunctionVariables& result_;
  DwarfMemory& memory_;
  const decode::FunctionCode& code_;
  std::span<const decode::Instruction> instructions_;
  Register sp_;
  std::vector<bool> starts_block_;
  std::optional<Place> frame_base_;
  std::vector<Dwarf_Die> functions_;  // the one that is being read, and those it is inlined into
  std::unordered_map<const void*, bool> library_functions_;
};

FunctionVariables::FunctionVariables(DwarfMemory& memory, Dwarf_Die function,
                                     const decode::FunctionCode& code,
                                     std::span<const decode::Instruction> instructions, Register sp)
    : first_claims_(instructions.size() + 1) {
  Collector(*this, memory, code, instructions, sp).collect(function);
  std::vector<Claim> all = std::exchange(claims_, {});
  std::ranges::stable_sort(
      all, {}, [](const Claim& claim) { return std::pair(claim.instruction, claim.holder); });
  for (const Claim& claim : all) {
    if (!claims_.empty() && claims_.back().instruction == claim.instruction &&
        claims_.back().holder == claim.holder) {
      if (claims_.back().value != claim.value)
        claims_.back().value = combined(claims_.back().value, claim.value);
      continue;
    }
    claims_.push_back(claim);
    ++first_claims_[claim.instruction + 1];
  }
  std::partial_sum(first_claims_.begin(), first_claims_.end(), first_claims_.begin());
}

std::optional<Dwarf_Die> FunctionVariables::callee_before(u64 return_address) const {
  const auto found = callees_.find(return_address);
  return found != callees_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace addrtop::types
