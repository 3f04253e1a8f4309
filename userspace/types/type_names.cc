#include "types/type_names.h"

#include <array>

#include "model/text.h"

namespace addrtop::types {
namespace {

constexpr std::size_t longest_name = 4096;

struct Spelling {
  std::string_view written;
  std::string_view plain;
};

// Each is replaced in turn, so the longer come first.
constexpr auto compilers_spellings = std::to_array<Spelling>({
    {"(anonymous namespace)::", ""},
    {"std::__cxx11::", "std::"},
    {"std::__1::", "std::"},
    {"long long unsigned int", "unsigned long long"},
    {"long unsigned int", "unsigned long"},
    {"short unsigned int", "unsigned short"},
    {"long int", "long"},
    {"short int", "short"},
    {" *", "*"},
    {" &", "&"},
    {" >", ">"},
});
constexpr auto aliases = std::to_array<Spelling>({
    {"std::basic_string<char>", "std::string"},
    {"std::basic_string_view<char>", "std::string_view"},
});

constexpr auto default_arguments = std::to_array<std::string_view>(
    {"std::allocator<", "std::less<", "std::hash<", "std::equal_to<", "std::default_delete<",
     "std::char_traits<", "absl::hash_internal::Hash<", "absl::container_internal::String",
     "(__gnu_cxx::_Lock_policy)", "__gnu_cxx::_S_"});
constexpr auto rusts_crates =
    std::to_array<std::string_view>({"std::", "core::", "alloc::", "hashbrown::"});

bool is_word_character(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 || character == '_';
}

void respell(std::string& name, std::span<const Spelling> spellings) {
  for (const auto& [written, plain] : spellings) {
    for (std::size_t at = 0; (at = name.find(written, at)) != std::string::npos;) {
      const std::size_t end = at + written.size();
      const bool is_in_word = is_word_character(written.back()) && is_word_character(name[end]);
      if (!is_in_word) name.replace(at, written.size(), plain);
      at += is_in_word ? written.size() : plain.size();
    }
  }
}

// A path is words with "::" between them, and so is a number.
std::string shortened(std::string_view path, Language language) {
  if (language == Language::rust)
    return std::string(starts_with_any(path, rusts_crates) ? path.substr(path.rfind(':') + 1)
                                                           : path);
  constexpr auto versioned = std::to_array<std::string_view>({"absl::lts_", "absl::debian"});
  if (const std::size_t end = path.find("::", versioned[0].size());
      starts_with_any(path, versioned) && end != std::string_view::npos) {
    return "absl" + std::string(path.substr(end));
  }
  const bool is_number = path[0] >= '0' && path[0] <= '9';
  return std::string(is_number ? path.substr(0, path.find_first_of("UL")) : path);
}

bool is_default(std::string_view argument, Language language) {
  if (language == Language::rust) return argument == "Global" || argument == "RandomState";
  return starts_with_any(argument, default_arguments);
}

}  // namespace

std::string simplified(std::string_view name, Language language) {
  std::string whole(name.substr(0, longest_name));
  if (language == Language::go) return whole;
  if (language != Language::rust) respell(whole, compilers_spellings);

  std::string kept;
  std::vector<std::size_t> last_commas;  // one for each open list of arguments; 0 before its first
  constexpr std::string_view comma = ", ";
  for (std::string_view rest = whole; !rest.empty();) {
    std::size_t length = 0;
    while (length < rest.size() && (is_word_character(rest[length]) || rest[length] == ':'))
      ++length;
    if (length != 0) {
      kept += shortened(rest.substr(0, length), language);
      rest.remove_prefix(length);
      continue;
    }
    const char sign = rest.front();
    if (!last_commas.empty() && (sign == ',' || (sign == '>' && !kept.ends_with('-')))) {
      std::size_t& last = last_commas.back();
      const bool has_argument = last != 0 && last + comma.size() < kept.size();
      if (has_argument && is_default(std::string_view(kept).substr(last + comma.size()), language))
        kept.resize(last);
      last = kept.size();
      if (sign == '>') last_commas.pop_back();
    } else if (sign == '<') {
      last_commas.push_back(0);
    }
    kept += sign;
    rest.remove_prefix(1);
  }
  respell(kept, aliases);
  return kept;
}

std::vector<std::string_view> arguments_in(std::string_view name) {
  std::vector<std::string_view> arguments;
  std::size_t start = name.find_first_of("<(");
  int depth = 0;
  for (std::size_t at = start; at < name.size(); ++at) {
    const char sign = name[at];
    if (sign == '<' || sign == '(' || sign == '[') ++depth;
    if ((sign == '>' && name[at - 1] != '-') || sign == ')' || sign == ']') --depth;
    if (depth != 0 && (depth != 1 || sign != ',')) continue;
    arguments.push_back(trim(name.substr(start + 1, at - start - 1)));
    start = at;
    if (depth == 0) break;
  }
  return arguments;
}

std::string scoped_name(DwarfIndex& index, Dwarf_Die entry, std::string_view own_name) {
  const Language language = dwarf::language_of(entry);
  std::string name(own_name);
  // A pointer that has a name, as Rust's Box does, has its whole path in it.
  const bool has_scope = language != Language::c && language != Language::go &&
                         dwarf::tag_of(entry) != DW_TAG_pointer_type;
  auto scope = has_scope ? index.scope_around(entry) : std::nullopt;
  for (int depth = 0;
       scope && dwarf::tag_of(*scope) != DW_TAG_subprogram && depth < dwarf::max_depth;
       scope = index.scope_around(*scope), ++depth) {
    const std::string_view part = dwarf::text(*scope, DW_AT_name);
    if (!part.empty()) name.insert(0, std::string(part) + "::");
  }
  return simplified(name, language);
}

}  // namespace addrtop::types
