#include "types/containers.h"

#include <fmt/format.h>

#include "model/text.h"
#include "types/type_names.h"

namespace addrtop::types {
namespace {

// The library's classes whose pointers lead into an array.
constexpr auto array_holders = std::to_array<std::string_view>(
    {"_Vector_base<", "__normal_iterator<", "basic_string<", "basic_string_view<", "span<", "Span<",
     "_Deque_iterator<", "Storage<", "Iter<", "IterMut<", "IntoIter<"});

bool is_erased_by(const ContainerKind* kind, const Type& type) {
  return kind != nullptr && !kind->erased.empty() && type.own_name.starts_with(kind->erased);
}

// gcc writes "long const", and clang "const long".
std::optional<std::string_view> without_const(std::string_view name) {
  constexpr std::string_view word = "const";
  if (name.ends_with(word)) return trim(name.substr(0, name.size() - word.size()));
  if (name.starts_with("const ") && !name.ends_with('*')) return name.substr(word.size() + 1);
  return {};
}

// The names of a container's element, or of its key and value.
std::vector<std::string_view> contents_of(const Holder& holder, std::string_view class_name) {
  std::vector<std::string_view> names = arguments_in(class_name);
  names.resize(2);
  if (holder.arguments != Holder::Arguments::key_and_value) {
    names = {names[holder.arguments == Holder::Arguments::second ? 1 : 0]};
    const std::vector<std::string_view> parts = arguments_in(names[0]);
    if (holder.kind->name_as_map.empty() || parts.size() != 2) return names;
    if (names[0].starts_with('(')) names = parts;
    if (const auto key = without_const(parts[0]); key && names[0].starts_with("std::pair<"))
      names = {*key, parts[1]};
  }
  // Rust's sets are maps to nothing.
  if (names.back() == "()" || names.back().ends_with("::SetValZST")) names.resize(1);
  return names;
}

}  // namespace

bool is_erased(const Type& type) {
  return type.is_library && std::ranges::any_of(holders, [&type](const Holder& holder) {
           return is_erased_by(holder.kind, type);
         });
}

Containers::Match& Containers::match_of(Dwarf_Die entry, int depth) {
  const auto [known, is_new] = matches_.try_emplace(entry.addr);
  Match& match = known->second;
  if (!is_new || depth == dwarf::max_depth) return match;
  const std::string_view name = dwarf::text(entry, DW_AT_name);
  const auto* holder = std::ranges::find_if(
      holders, [name](const Holder& row) { return name.starts_with(row.start_of_name); });
  if (holder == holders.end()) {
    const auto scope = index_.scope_around(entry);
    if (scope && dwarf::is_record(dwarf::tag_of(*scope))) match = match_of(*scope, depth + 1);
    match.role = Holder::Role::part;
  } else if (const Type& type = reader_.read(entry); !type.is_library) {
    return match;
  } else if (holder->arguments != Holder::Arguments::in_first) {
    match = {holder, holder->role, type.entry};
  } else if (const Type& first = reader_.argument_of(type.entry, 0); first.entry.addr != nullptr) {
    match = match_of(first.entry, depth + 1);
    match.role = holder->role;
  }
  return match;
}

// A std::multimap has the nodes of a std::map, so only the classes of its unit tell them apart.
std::string Containers::plurality_of(const Match& match, std::string_view name,
                                     std::string_view arguments) {
  const Shape shape = match.holder->kind->shape;
  const std::string_view stem = name.substr(0, name.size() - std::string_view("map").size());
  std::string multiple = fmt::format("{}multi{}", stem, name.substr(stem.size()));
  if (shape == Shape::b_tree && arguments_in(dwarf::text(match.entry, DW_AT_name)).back() == "true")
    return multiple;
  if (shape != Shape::tree && shape != Shape::chains) return std::string(name);
  const auto is_in_unit = [&](std::string_view scoped) {
    const std::string_view own = scoped.substr(scoped.rfind(':') + 1);
    return std::ranges::any_of(index_.scopes_beside(match.entry), [&](Dwarf_Die scope) {
      const std::string_view other = dwarf::text(scope, DW_AT_name);
      if (!other.starts_with(own) || !other.substr(own.size()).starts_with('<')) return false;
      const std::string list = simplified(other, Language::cpp).substr(own.size() + 1);
      return list.starts_with(arguments) &&
             (list[arguments.size()] == ',' || list[arguments.size()] == '>');
    });
  };
  if (!is_in_unit(multiple)) return std::string(name);
  return is_in_unit(name) ? fmt::format("{0}{{{1}|multi{1}}}", stem, name.substr(stem.size()))
                          : multiple;
}

const Type& Containers::node_of(Match& match) {
  if (match.node != nullptr) return *match.node;
  const Holder& holder = *match.holder;
  const Type& type = reader_.read(match.entry);
  const auto contents = contents_of(holder, type.own_name);
  const bool is_map = contents.size() == 2;
  const Type& element =
      reader_.argument_of(match.entry, holder.arguments == Holder::Arguments::second ? 1 : 0);
  if (holder.arguments == Holder::Arguments::key_and_value) {
    match.payload = Payload::of_two(element, reader_.argument_of(match.entry, 1));
  } else {
    const bool is_pair = is_map || holder.kind->shape == Shape::rust_table;
    match.payload = is_pair ? Payload::of_pair(element) : Payload::of_one(element);
  }

  const std::string arguments =
      simplified(fmt::format("{}", fmt::join(contents, ", ")), type.language);
  const std::string name =
      plurality_of(match, is_map ? holder.kind->name_as_map : holder.kind->name, arguments);
  Type& node =
      reader_.make({.kind = Type::Kind::record,
                    .own_name = node_names_.emplace_back(fmt::format("{}<{}>", name, arguments)),
                    .language = type.language,
                    .is_node = true});
  lay_out_node(node, holder.kind->shape, match.payload, type, reader_);
  return *(match.node = &node);
}

const Type& Containers::companion(const Type& node, std::string_view member, const Type& element,
                                  const Type* below) {
  const Type*& known = companions_[{&node, member}];
  if (known != nullptr) return *known;
  const Member elements{Member::Kind::named, member, 0, open_end, &reader_.array_of(element, 0)};
  known = &reader_.make({.kind = Type::Kind::record,
                         .own_name = node.own_name,
                         .is_node = true,
                         .members = {elements},
                         .below = below});
  return *known;
}

const Type& Containers::vtable_of(const Type& record) {
  const Type*& known = companions_[{&record, "_vptr"}];
  if (known == nullptr) known = &reader_.make({.kind = Type::Kind::vtable, .element = &record});
  return *known;
}

std::optional<Target> Containers::retarget(Match& match, std::string_view member,
                                           const Type& target) {
  const ContainerKind& kind = *match.holder->kind;
  const auto beside = [&](std::string_view name, const Type& element, const Type* below = nullptr) {
    return Target{&companion(node_of(match), name, element, below), Extent::single};
  };
  switch (kind.shape) {
    case Shape::rust_array: node_of(match); return Target{match.payload.element, Extent::array};
    case Shape::rust_table:
      if (target.is_byte()) return beside("control", target, &node_of(match));
      return Target{&node_of(match), Extent::array};
    case Shape::deque:
      if (member != "_M_map" && member != "_M_node") return {};
      return beside("blocks", reader_.pointer_to(reader_.target_of(target), Extent::array));
    case Shape::slots:
    case Shape::boxed_slots:
      if (member == "ctrl_") return beside("control", target);
      if (member != "slots_" && member != "slot_") return {};
      if (kind.shape == Shape::slots) return Target{&node_of(match), Extent::array};
      return beside("slots", reader_.pointer_to(node_of(match)));
    default:
      if (member == "_M_buckets") return beside("buckets", reader_.pointer_to(node_of(match)));
      if (!is_erased_by(&kind, target)) return {};
      return Target{&node_of(match), Extent::single};
  }
}

Target Containers::target_of(const Path& path) {
  const Type& pointer = *path.back().type;
  const std::string_view member = path.back().member != nullptr ? path.back().member->name : "";
  // The table is that of the outermost class which begins with it.
  auto whole = path.rbegin();
  if (member == "_vptr") {
    for (++whole; whole + 1 != path.rend() && whole->member != nullptr &&
                  whole->member->kind == Member::Kind::base && whole->member->start == 0;)
      ++whole;
    return {&vtable_of(*whole->type), Extent::single};
  }

  const Type& target = reader_.target_of(pointer);
  if (target.is_library && target.entry.addr != nullptr) {
    if (Match& match = match_of(target.entry);
        match.holder != nullptr && match.role == Holder::Role::node)
      return {&node_of(match), Extent::single};
  }
  // A template that is the base of its own argument is always a part of that.
  if (target.is_users_record() && target.language == Language::cpp &&
      target.own_name.ends_with('>')) {
    const Type& derived = reader_.argument_of(target.entry, 0);
    if (!derived.members.empty() && derived.members[0].kind == Member::Kind::base &&
        derived.members[0].start == 0 && is_same(*derived.members[0].type, target))
      return {&derived, pointer.extent};
  }
  Extent extent = pointer.extent;
  for (auto step = path.rbegin() + 1; step != path.rend() && step->type->is_library; ++step) {
    const Type& holder = *step->type;
    if (holder.language == Language::rust && member == "vtable")
      return {&vtable_of(holder), Extent::single};
    if (holder.is_slice || member == "data_ptr" || starts_with_any(holder.own_name, array_holders))
      extent = Extent::array;
    if (Match& match = match_of(holder.entry); match.holder != nullptr) {
      if (const auto better = retarget(match, member, target)) return *better;
    }
  }
  return {&target, extent};
}

const Type* Containers::node_in(Dwarf_Die function, const Type& erased) {
  const auto scope = index_.scope_around(function);
  if (!scope || !dwarf::is_record(dwarf::tag_of(*scope))) return nullptr;
  Match& match = match_of(*scope);
  return match.holder != nullptr && is_erased_by(match.holder->kind, erased) ? &node_of(match)
                                                                             : nullptr;
}

std::string_view Containers::container_name_of(const Type& type) {
  Match& match = match_of(type.entry);
  return match.holder != nullptr && match.role != Holder::Role::part ? node_of(match).own_name : "";
}

}  // namespace addrtop::types
