#include "layout/declarations.h"

#include <fmt/format.h>

#include "model/text.h"
#include "types/array_shape.h"
#include "types/type_names.h"

namespace addrtop::layout {
namespace {

using dwarf::Language;
using Entry = std::optional<Dwarf_Die>;  // nothing is void

// Damaged DWARF may have a type that contains itself many times over.
constexpr int most_type_visits = 4096;

Entry type_entry_of(Dwarf_Die entry) {
  const Entry type = dwarf::reference(entry, DW_AT_type);
  const Entry whole = type ? dwarf::reference(*type, DW_AT_signature) : std::nullopt;
  return whole ? whole : type;
}

std::string_view keyword_of(int tag) {
  if (tag == DW_TAG_union_type) return "union";
  return tag == DW_TAG_enumeration_type ? "enum" : "struct";
}

// The index knows the scopes of records and enums, but not those of the far more numerous typedefs.
std::string name_with_scopes(DwarfIndex& index, Dwarf_Die type, std::string_view name) {
  const int tag = dwarf::tag_of(type);
  if (dwarf::is_record(tag) || tag == DW_TAG_enumeration_type)
    return types::scoped_name(index, type, name);
  const Language language = dwarf::language_of(type);
  std::string whole(name);
  Dwarf_Die* found = nullptr;
  const int count =
      tag == DW_TAG_typedef && language == Language::cpp ? dwarf_getscopes_die(&type, &found) : 0;
  const std::unique_ptr<Dwarf_Die, void (*)(void*)> scopes(found, std::free);
  // The first is the typedef itself, and the last its unit.
  for (int level = 1; level + 1 < count && dwarf::tag_of(found[level]) != DW_TAG_subprogram;
       ++level) {
    const Dwarf_Die scope = dwarf::reference(found[level], DW_AT_signature).value_or(found[level]);
    if (const std::string_view part = dwarf::text(scope, DW_AT_name); !part.empty())
      whole.insert(0, std::string(part) + "::");
  }
  return types::simplified(whole, language);
}

// C's declarators, which are read from the name outwards.
class CDeclarer {
 public:
  CDeclarer(DwarfIndex& index, bool is_c) : index_(index), is_c_(is_c) {}

  std::string member(Dwarf_Die entry, int depth = 0) {
    std::string text =
        declare(type_entry_of(entry), std::string(dwarf::text(entry, DW_AT_name)), depth);
    if (const auto bits = dwarf::number(entry, DW_AT_bit_size)) text += fmt::format(" : {}", *bits);
    return text;
  }

 private:
  std::string declare(Entry type, const std::string& inner, int depth) {
    if (!type || depth >= dwarf::max_depth || ++visits_ > most_type_visits)
      return joined("void", inner);
    const Entry next = type_entry_of(*type);
    switch (const int tag = dwarf::tag_of(*type)) {
      case DW_TAG_pointer_type: return declare(next, pointing(next, "*", inner), depth + 1);
      case DW_TAG_reference_type: return declare(next, pointing(next, "&", inner), depth + 1);
      case DW_TAG_rvalue_reference_type:
        return declare(next, pointing(next, "&&", inner), depth + 1);
      case DW_TAG_ptr_to_member_type: {
        const std::string owner =
            declare(dwarf::reference(*type, DW_AT_containing_type), "", depth + 1);
        return declare(next, pointing(next, owner + "::*", inner), depth + 1);
      }
      case DW_TAG_const_type: return qualified("const", next, inner, depth);
      case DW_TAG_volatile_type: return qualified("volatile", next, inner, depth);
      case DW_TAG_restrict_type: return qualified("__restrict", next, inner, depth);
      case DW_TAG_atomic_type: return qualified("_Atomic", next, inner, depth);
      case DW_TAG_array_type: return declare(next, inner + dimensions_of(*type), depth + 1);
      case DW_TAG_subroutine_type:
        return declare(next, inner + parameters_of(*type, depth), depth + 1);
      default: return joined(specifier_of(*type, tag, depth), inner);
    }
  }

  static std::string joined(std::string specifier, std::string_view inner) {
    const std::size_t signs = std::min(inner.find_first_not_of("*&"), inner.size());
    specifier.append(inner.substr(0, signs));
    const std::string_view rest = trim(inner.substr(signs));
    return rest.empty() ? specifier : fmt::format("{} {}", specifier, rest);
  }

  static std::string pointing(Entry target, const std::string& sign, const std::string& inner) {
    for (int step = 0; target && step < dwarf::max_depth && is_const_or_volatile(*target); ++step)
      target = type_entry_of(*target);
    const int tag = target ? dwarf::tag_of(*target) : 0;
    const bool binds_tighter = tag == DW_TAG_array_type || tag == DW_TAG_subroutine_type;
    return binds_tighter ? fmt::format("({}{})", sign, inner) : sign + inner;
  }

  static bool is_const_or_volatile(Dwarf_Die type) {
    return dwarf::tag_of(type) == DW_TAG_const_type || dwarf::tag_of(type) == DW_TAG_volatile_type;
  }

  std::string qualified(const std::string& word, Entry next, const std::string& inner, int depth) {
    Entry plain = next;
    for (int step = 0; plain && step < dwarf::max_depth && is_const_or_volatile(*plain); ++step)
      plain = type_entry_of(*plain);
    const int tag = plain ? dwarf::tag_of(*plain) : 0;
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_ptr_to_member_type)
      return declare(next, fmt::format(" {} {}", word, inner), depth + 1);
    // gcc qualifies both an array and its elements.
    if (tag == DW_TAG_array_type && has_qualified_elements(*plain))
      return declare(next, inner, depth + 1);
    return fmt::format("{} {}", word, declare(next, inner, depth + 1));
  }

  static bool has_qualified_elements(Dwarf_Die array) {
    const Entry element = type_entry_of(array);
    return element && is_const_or_volatile(*element);
  }

  static std::string dimensions_of(Dwarf_Die array) {
    std::string text;
    for (const auto& dimension : types::ArrayShape(array).dimensions)
      text += dimension.count == 0 ? "[]" : fmt::format("[{}]", dimension.count);
    return text;
  }

  std::string parameters_of(Dwarf_Die function, int depth) {
    std::vector<std::string> parameters;
    const bool has_prototype = !is_c_ || dwarf::flag(function, DW_AT_prototyped);
    dwarf::for_each_child(function, [&](Dwarf_Die child) {
      const int tag = dwarf::tag_of(child);
      if (tag == DW_TAG_unspecified_parameters && has_prototype) parameters.emplace_back("...");
      if (tag == DW_TAG_formal_parameter && !dwarf::flag(child, DW_AT_artificial))
        parameters.push_back(declare(type_entry_of(child), "", depth + 1));
    });
    if (parameters.empty() && is_c_ && has_prototype) return "(void)";
    return fmt::format("({})", fmt::join(parameters, ", "));
  }

  std::string specifier_of(Dwarf_Die type, int tag, int depth) {
    const std::string_view name = dwarf::text(type, DW_AT_name);
    const bool has_tag = dwarf::is_record(tag) || tag == DW_TAG_enumeration_type;
    if (name.empty() && has_tag) return body_of(type, tag, depth);
    if (tag == DW_TAG_base_type || tag == DW_TAG_unspecified_type)
      return types::simplified(name, Language::c);
    if (is_c_) return has_tag ? fmt::format("{} {}", keyword_of(tag), name) : std::string(name);
    return name_with_scopes(index_, type, name);
  }

  std::string body_of(Dwarf_Die type, int tag, int depth) {
    std::string text = fmt::format("{} {{", keyword_of(tag));
    dwarf::for_each_child(type, [&](Dwarf_Die child) {
      if (dwarf::tag_of(child) == DW_TAG_member)
        text += fmt::format(" {};", member(child, depth + 1));
      if (dwarf::tag_of(child) == DW_TAG_enumerator) {
        text += fmt::format(
            " {} = {},", dwarf::text(child, DW_AT_name),
            static_cast<types::i64>(dwarf::number(child, DW_AT_const_value).value_or(0)));
      }
    });
    return text + " }";
  }

  DwarfIndex& index_;
  bool is_c_;
  int visits_ = 0;
};

// Rust and Go name every type but Rust's arrays.
std::string whole_name_of(DwarfIndex& index, Entry type, int depth) {
  if (!type || depth >= dwarf::max_depth) return "()";
  if (const std::string_view name = dwarf::text(*type, DW_AT_name); !name.empty())
    return name_with_scopes(index, *type, name);
  const std::string element = whole_name_of(index, type_entry_of(*type), depth + 1);
  if (dwarf::tag_of(*type) != DW_TAG_array_type) return "*const " + element;
  const types::ArrayShape shape(*type);
  return fmt::format("[{}; {}]", element, shape.dimensions.empty() ? 0 : shape.dimensions[0].count);
}

// Within its own package or module, a name goes without that.
std::string without_prefix(std::string name, std::string_view prefix) {
  for (std::size_t at = 0; !prefix.empty() && (at = name.find(prefix, at)) != std::string::npos;) {
    const bool begins_name =
        at == 0 || std::string_view("*&[]<( ").find(name[at - 1]) != std::string_view::npos;
    name.erase(at, begins_name ? prefix.size() : 0);
    at += begins_name ? 0 : 1;
  }
  return name;
}

std::string declare_in_go(DwarfIndex& index, Dwarf_Die record, Dwarf_Die member) {
  constexpr unsigned go_embedded_field = 0x2903;
  const std::string_view owner = dwarf::text(record, DW_AT_name);
  const std::string_view package = owner.substr(0, owner.substr(0, owner.find('[')).rfind('.') + 1);
  std::string type = without_prefix(whole_name_of(index, type_entry_of(member), 0), package);
  // Source code names a package by the last part of its path.
  for (std::size_t slash = 0; (slash = type.find('/')) != std::string::npos;) {
    const std::size_t start = type.find_last_of("*[]( ", slash) + 1;
    type.erase(start, slash + 1 - start);
  }
  if (dwarf::flag(member, go_embedded_field)) return type;
  return fmt::format("{} {}", dwarf::text(member, DW_AT_name), type);
}

std::string declare_in_rust(DwarfIndex& index, Dwarf_Die record, Dwarf_Die member) {
  const std::string module = types::scoped_name(index, record, "");
  return fmt::format("{}: {}", dwarf::text(member, DW_AT_name),
                     without_prefix(whole_name_of(index, type_entry_of(member), 0), module));
}

}  // namespace

std::string declare_member(DwarfIndex& index, Dwarf_Die record, Dwarf_Die member) {
  const Language language = dwarf::language_of(record);
  if (language == Language::go) return declare_in_go(index, record, member);
  if (language == Language::rust) return declare_in_rust(index, record, member);
  std::string text = CDeclarer(index, language != Language::cpp).member(member);
  return dwarf::flag(member, DW_AT_mutable) ? "mutable " + text : text;
}

}  // namespace addrtop::layout
