#include "types/member_names.h"

#include <fmt/format.h>

#include "model/text.h"
#include "types/type_names.h"

namespace addrtop::types {
namespace {

constexpr std::size_t most_alternatives = 4;

bool is_named_record(const Step& step) {
  return step.type->is_users_record() && !step.type->own_name.empty();
}

// The user's own type starts a name afresh, except as the key of a map.
Path::const_iterator own_record_in(const Path& path) {
  const auto key =
      std::ranges::find_if(path, [](const Step& step) { return step.is(Member::Kind::key); });
  const auto record = std::find_if(path.begin(), key, is_named_record);
  return record != key ? record : path.end();
}

RecordPlace place_in_record(const Value& pointer, const Path& path) {
  const auto record = own_record_in(path);
  if (record == path.end()) return {};
  const u64 size = record->type->size;
  const auto array = std::find_if(
      record, path.end(), [](const Step& step) { return step.type->is(Type::Kind::array); });
  const bool is_fixed = size != 0 && pointer.offsets.step() % size == 0;
  if (is_fixed || array == path.end()) return {record->type, record->offset};
  return {record->type, record->offset - std::min(record->offset, array->offset),
          std::max(array->type->size, array->type->element->size)};
}

// The place that holds those of all the paths.
RecordPlace place_in_record(const Value& pointer, const std::vector<Path>& paths) {
  RecordPlace all = place_in_record(pointer, paths.front());
  for (const Path& path : paths) {
    const RecordPlace one = place_in_record(pointer, path);
    if (one.record != all.record) return {};
    if (one == all) continue;
    const u64 end = std::max(*all.offset + all.span, *one.offset + std::max<u64>(one.span, 1));
    all.offset = std::min(*all.offset, *one.offset);
    all.span = end - *all.offset;
  }
  return all;
}

// Of a library's classes, only pairs and tuples have members that the user writes.
bool is_open_to_user(const Type& record, const Member& member) {
  if (!record.is_library) return true;
  return starts_with_any(record.own_name, {"pair<", "("}) && member.kind == Member::Kind::named;
}

std::string step_to(const Member& member, Language language) {
  if (member.name == "_vptr") return ".vptr";
  const bool is_position = language == Language::rust && member.name.starts_with("__");
  return fmt::format(".{}", member.name.substr(is_position ? 2 : 0));
}

// Appends the steps after `start`, as far as they mean something to the user.
void append_steps(std::vector<std::string>& steps, const Path& path, Path::const_iterator start) {
  bool is_hidden = false;
  for (auto step = start + 1; step != path.end(); ++step) {
    const Type& parent = *(step - 1)->type;
    if (step->member == nullptr) {
      if (step->type->is_node) continue;
      if (!is_hidden || std::any_of(step, path.end(), is_named_record)) steps.emplace_back("[]");
      continue;
    }
    const bool is_open = is_open_to_user(parent, *step->member);
    const bool is_silent = step->is(Member::Kind::base) || step->is(Member::Kind::anonymous);
    if (is_open && !is_silent && (!is_hidden || !parent.is_library))
      steps.push_back(step_to(*step->member, parent.language));
    if (!parent.is_library) is_hidden = false;
    // A std::array, or a wrapper such as Rust's Cell, hides nothing.
    const bool wraps = step->is(Member::Kind::elements) ||
                       (parent.language == Language::rust && step->type->size == parent.size);
    if (!is_open && !wraps) is_hidden = true;
  }
}

// A static's source file, as in "counter (a.c)", stays at the end of the name.
std::string_view origin_in(std::string_view owner) {
  const std::size_t place = owner.ends_with(')') ? owner.rfind(" (") : std::string_view::npos;
  return place != std::string_view::npos ? owner.substr(place) : "";
}

}  // namespace

const std::string& MemberNames::of(const Type& type) {
  // The name is empty while it is made, which ends the way round a pointer to itself.
  const auto [known, is_new] = names_.try_emplace(&type);
  std::string& name = known->second;
  if (is_new) name = make_name(type);
  return name;
}

std::string MemberNames::make_name(const Type& type) {
  if (type.is_node && type.language != Language::go) return std::string(type.own_name);
  if (type.is(Type::Kind::vtable)) {
    const std::string& owner = of(*type.element);
    return owner.empty() ? "" : "vtable of " + owner;
  }
  if (type.is(Type::Kind::array)) return of(*type.element);
  if (type.is(Type::Kind::record) || type.is_library) {
    if (!type.own_name.empty()) return record_name(type);
    return type.is_library ? "" : "(anonymous)";
  }
  if (type.is(Type::Kind::function)) return "function";
  if (!type.own_name.empty()) return scalar_name(type);
  if (!type.is(Type::Kind::pointer)) return type.entry.addr != nullptr ? "(anonymous)" : "void";
  const std::string& target = of(types_.target_of(type));
  if (target.empty()) return "";
  const Language language = types_.target_of(type).language;
  return language == Language::go     ? '*' + target
         : language == Language::rust ? '&' + target
                                      : target + '*';
}

std::string MemberNames::scalar_name(const Type& type) {
  return simplified(type.own_name, type.language);
}

MemberNames::Spelling MemberNames::spell(const Value& pointer, const Path& path) {
  auto start = own_record_in(path);
  const bool has_record = start != path.end();
  if (!has_record) start = path.begin();
  Spelling spelling{of(*start->type), {}};
  const bool has_owner =
      !has_record && !start->type->is_node && pointer.owner != nullptr && !pointer.owner->empty();
  if (spelling.type.empty() && has_owner && pointer.is_variable)
    spelling.type = of(*path.back().type);
  if (has_owner) spelling.origin = origin_in(*pointer.owner);
  spelling.steps.push_back(
      has_owner ? pointer.owner->substr(0, pointer.owner->size() - spelling.origin.size())
                : spelling.type);
  const bool is_element =
      !has_record && !start->type->is_node && !pointer.is_variable &&
      !start->type->is(Type::Kind::array) &&
      (has_owner ? pointer.extent != Extent::single || !pointer.offsets.is_exact()
                 : pointer.extent == Extent::array);
  if (is_element) spelling.steps.emplace_back("[]");
  append_steps(spelling.steps, path, start);
  return spelling;
}

TypedAccess MemberNames::of(const Value& pointer, const std::vector<Path>& paths) {
  std::vector<Spelling> spellings;
  for (const Path& path : paths) {
    Spelling spelling = spell(pointer, path);
    if (std::ranges::count(spellings, spelling) == 0) spellings.push_back(std::move(spelling));
  }
  if (spellings.empty()) return {.why_not = Untyped::outside_type};
  const Spelling& first = spellings.front();
  if (first.type.empty()) return {.why_not = Untyped::untyped_pointer};
  std::size_t common = first.steps.size();
  for (const Spelling& other : spellings) {
    if (other.type != first.type) return {.why_not = Untyped::conflict};
    const auto differs = std::mismatch(first.steps.begin(), first.steps.end(), other.steps.begin(),
                                       other.steps.end())
                             .first;
    common = std::min(common, static_cast<std::size_t>(differs - first.steps.begin()));
  }
  TypedAccess access{first.type,
                     fmt::format("{}", fmt::join(std::span(first.steps).first(common), "")),
                     {},
                     place_in_record(pointer, paths)};
  if (common == 0) return {first.type, first.type, {}, {access.place.record}};

  const std::size_t end_of_steps = access.member.size();
  access.member += first.origin;
  std::vector<std::string_view> alternatives;
  for (const Spelling& other : spellings) {
    if (other.steps.size() == common || !other.steps[common].starts_with('.')) return access;
    const std::string_view name = std::string_view(other.steps[common]).substr(1);
    if (std::ranges::count(alternatives, name) == 0) alternatives.push_back(name);
  }
  // Among many, the union itself says as much.
  if (alternatives.size() <= most_alternatives)
    access.member.insert(end_of_steps, fmt::format(".{{{}}}", fmt::join(alternatives, "|")));
  return access;
}

}  // namespace addrtop::types
