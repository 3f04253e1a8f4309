#include "symbols/namesakes.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "model/text.h"
#include "symbols/rust_names.h"
#include "symbols/short_name.h"

namespace addrtop {
namespace {

constexpr std::string_view unnamed_namespace = "12_GLOBAL__N_1";

bool has_part(std::string_view symbol, std::string_view part) {
  return symbol.find(part) != std::string_view::npos;
}

// With link-time optimisation the files are lost, and the compiler numbers such symbols instead.
std::string_view private_number_of(const Namesake& one) {
  const std::string_view symbol = one.symbol;
  for (const std::string_view mark : {".lto_priv.", ".llvm.", ".__uniq."}) {
    if (const std::size_t place = symbol.find(mark); place != std::string_view::npos)
      return symbol.substr(place, symbol.find('.', place + mark.size()) - place);
  }
  // clang leaves the first of them as it is, and lists all under a file of its own.
  if (!one.is_local || one.file != "ld-temp.o") return {};
  return symbol.find('.') != std::string_view::npos ? symbol.substr(symbol.find('.')) : ".";
}

// A linker makes hidden symbols local, and lists them without a file.
bool is_static(const Namesake& one) {
  return !private_number_of(one).empty() ||
         (one.is_local && !one.file.empty() && one.file != "<artificial>");
}

// A compiler's copy of a function is local even if the function is not.
bool shows_a_static(const Namesake& one, bool has_global) {
  const std::string_view symbol = one.symbol;
  if (!is_static(one)) return false;
  if (one.is_variable) return true;
  if (has_part(symbol, ".cold") || has_part(symbol, ".part") || has_part(symbol, ".localalias"))
    return false;
  if (!has_part(symbol, ".isra") && !has_part(symbol, ".constprop")) return true;
  return !has_global && (!symbol.starts_with("_Z") || symbol.starts_with("_ZL") ||
                         has_part(symbol, unnamed_namespace));
}

}  // namespace

std::string_view stem_of(std::string_view symbol) {
  const std::string_view stem = without_copy_suffix(symbol.substr(0, symbol.find('@', 1)));
  if (!stem.starts_with("_Z")) return stem;
  // A C++ name without scopes has its length before it, and its parameters after it.
  std::string_view rest = stem.substr(stem.starts_with("_ZL") ? 3 : 2);
  const bool is_nested = rest.starts_with('N') && rest.substr(1).starts_with(unnamed_namespace);
  if (is_nested) rest.remove_prefix(1 + unnamed_namespace.size());
  if (is_nested && rest.starts_with('L')) rest.remove_prefix(1);
  std::size_t length = 0;
  const char* name = std::from_chars(rest.data(), rest.data() + rest.size(), length).ptr;
  rest.remove_prefix(static_cast<std::size_t>(name - rest.data()));
  if (length == 0 || length > rest.size() || (is_nested && !rest.substr(length).starts_with('E')))
    return stem;
  return rest.substr(0, length);
}

std::string origin_among(const Namesake& own, std::span<const Namesake> all) {
  // Rust's symbols have their whole paths, so equal ones are copies of one function.
  if (all.size() < 2 || !is_static(own) ||
      rust_path_of(std::string(without_copy_suffix(own.symbol))))
    return {};
  const auto origin_of = [](const Namesake& one) {
    const std::string_view number = private_number_of(one);
    return std::pair(number.empty() ? one.file_number : 0, number);
  };
  const bool has_global = std::ranges::any_of(all, [](const Namesake& one) {
    return !is_static(one) && without_copy_suffix(one.symbol) == one.symbol;
  });
  std::map<std::pair<u32, std::string_view>, std::string_view> files;
  for (const Namesake& one : all) {
    if (shows_a_static(one, has_global))
      files[origin_of(one)] = origin_of(one).first != 0 ? file_name_of(one.file) : "";
  }
  const auto found = files.find(origin_of(own));
  if (found == files.end() || (files.size() == 1 && !has_global)) return {};
  const auto is_alike = [found](const auto& other) { return other.second == found->second; };
  if (!found->second.empty() && std::ranges::count_if(files, is_alike) == 1)
    return std::string(found->second);
  return fmt::format("{}#{}", found->second, std::count_if(files.begin(), found, is_alike) + 1);
}

}  // namespace addrtop
