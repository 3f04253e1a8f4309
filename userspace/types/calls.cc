#include "types/calls.h"

#include "binary/architecture.h"
#include "model/text.h"

namespace addrtop::types {
namespace {

using decode::Register;

constexpr auto x86_arguments = std::to_array<Register>({5, 4, 1, 2, 8, 9});
constexpr auto x86_results = std::to_array<Register>({0, 1});
constexpr auto x86_go = std::to_array<Register>({0, 3, 2, 5, 4, 8, 9, 10, 11});
constexpr auto arm_go =
    std::to_array<Register>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});

// C++ returns a class with a destructor in memory, however small it is.
bool has_destructor(const Type& record, int depth = 0) {
  if (!record.is(Type::Kind::record) || record.language != Language::cpp) return false;
  bool found = depth == dwarf::max_depth;
  dwarf::for_each_child(record.entry, [&found](Dwarf_Die child) {
    found = found || (dwarf::text(child, DW_AT_name).starts_with('~') &&
                      !dwarf::has(child, DW_AT_defaulted));
  });
  return found || std::ranges::any_of(record.members, [depth](const Member& member) {
           return has_destructor(*member.type, depth + 1);
         });
}

// The offsets of the parts of a type that travel in general registers.
void append_words(std::vector<u64>& offsets, const Type& type, u64 offset) {
  if (type.size == 0 || type.is(Type::Kind::real)) return;
  if (!type.is(Type::Kind::record)) return offsets.push_back(offset);
  for (const Member& member : type.members)
    append_words(offsets, *member.type, offset + member.start);
}

// Go's maps give an untyped pointer to the value in a bucket, whose type the map's own tells.
std::optional<Value> value_in_go_map(DwarfMemory& memory, const Value& map) {
  if (!map.is(Value::Kind::pointer)) return {};
  const Member* buckets = map.type->member("buckets");
  if (buckets == nullptr) {
    const Type* slot = memory.program().reader.slot_of_go_map(*map.type);
    if (slot == nullptr) return {};
    return Value::pointer_to(*slot, slot->members.back().start, Extent::single);
  }
  const Type& bucket = memory.program().reader.target_of(*buckets->type);
  const Member* values = bucket.member("values");
  return values != nullptr ? std::optional(Value::pointer_to(bucket, values->start, Extent::single))
                           : std::nullopt;
}

std::vector<Value> go_results(DwarfMemory& memory, const Convention& convention, const Type& callee,
                              const State& before) {
  std::vector<Value> results;
  dwarf::for_each_child(callee.entry, [&](Dwarf_Die parameter) {
    if (!dwarf::flag(parameter, DW_AT_variable_parameter)) return;
    const Type& type = memory.program().reader.type_of(parameter);
    // A result that does not fit is returned on the stack.
    std::vector<u64> offsets;
    if (!type.is(Type::Kind::array) && type.size <= convention.results.size() * pointer_size)
      append_words(offsets, type, 0);
    if (results.size() + offsets.size() > convention.results.size()) return;
    for (const u64 offset : offsets) results.push_back(memory.value_in(type, offset, nullptr));
  });
  if (!results.empty() &&
      starts_with_any(callee.own_name, {"runtime.mapaccess", "runtime.mapassign"}))
    results[0] = value_in_go_map(memory, before[convention.arguments[1]]).value_or(results[0]);
  // DWARF may lack a result, and only the write barrier keeps these registers.
  if (!starts_with_any(callee.own_name, {"runtime.gcWriteBarrier", "gcWriteBarrier", "runtime.duff",
                                         "runtime.morestack"}))
    results.resize(convention.results.size());
  return results;
}

}  // namespace

Register stack_pointer_of(decode::Isa isa) {
  return static_cast<Register>(
      (isa == decode::Isa::arm64 ? arm64_architecture : x86_architecture).sp);
}

const Convention& Convention::of(decode::Isa isa, Language language) {
  static constexpr Convention x86{x86_arguments, x86_results};
  static constexpr Convention arm{std::span(arm_go).first(9), std::span(arm_go).first(2)};
  static constexpr Convention go_on_x86{x86_go, x86_go, 14};
  static constexpr Convention go_on_arm{arm_go, arm_go, 28};
  if (language == Language::go) return isa == decode::Isa::arm64 ? go_on_arm : go_on_x86;
  return isa == decode::Isa::arm64 ? arm : x86;
}

// A compiler may drop the parameters of other functions, and of its own copies of a method.
Value object_of_virtual_method(DwarfMemory& memory, Dwarf_Die function) {
  TypeReader& reader = memory.program().reader;
  const auto object = dwarf::reference(function, DW_AT_object_pointer);
  if (!object || dwarf::has(function, DW_AT_abstract_origin) ||
      dwarf::number(function, DW_AT_virtuality).value_or(0) == 0 ||
      reader.type_of(function).is(Type::Kind::record))
    return {};
  return memory.value_in(reader.type_of(*object), 0, nullptr);
}

bool never_returns(Dwarf_Die function) {
  return dwarf::flag(function, DW_AT_noreturn) ||
         starts_with_any(dwarf::text(function, DW_AT_name),
                         {"__stack_chk_fail", "runtime.panic", "runtime.gopanic", "runtime.goPanic",
                          "runtime.throw"});
}

std::vector<Value> results_of(DwarfMemory& memory, const Convention& convention, const Type* callee,
                              const State& before) {
  std::vector<Value> unknown(convention.results.size());
  if (callee == nullptr) return unknown;
  if (convention.goroutine != decode::no_register)
    return go_results(memory, convention, *callee, before);
  const Type& type = memory.program().reader.target_of(*callee);
  if (type.size == 0)
    return dwarf::reference(callee->entry, DW_AT_type) ? unknown : std::vector<Value>(1);
  if (type.size > 2 * pointer_size || has_destructor(type)) return unknown;
  if (type.size <= pointer_size) {
    // A function that steps through a tree or a list stays in its container.
    const Value result = memory.value_in(type, 0, nullptr);
    const Value& argument = before[convention.arguments[0]];
    const bool steps = result.is(Value::Kind::pointer) && is_erased(*result.type) &&
                       argument.is(Value::Kind::pointer) && argument.type->is_node;
    return {steps ? Value::pointer_to(*argument.type, 0, Extent::single) : result};
  }
  std::vector<u64> offsets;
  append_words(offsets, type, 0);
  const bool has_both =
      std::ranges::count(offsets, 0) != 0 && std::ranges::count(offsets, pointer_size) != 0;
  return has_both ? std::vector{memory.value_in(type, 0, nullptr),
                                memory.value_in(type, pointer_size, nullptr)}
                  : unknown;
}

}  // namespace addrtop::types
