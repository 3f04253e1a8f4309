#include "symbols/short_name.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "symbols/rust_names.h"

namespace addrtop {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr std::size_t longest_variable = 80;
constexpr std::string_view lambda = "{lambda}";

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Leaves what follows the bracket that closes the first character. An expression in a template
// argument has its < and > inside parentheses, where they are not counted.
void skip_brackets(std::string_view& text) {
  int angles = 0;
  int others = 0;
  char previous = 0;
  do {
    const char next = text.front();
    text.remove_prefix(1);
    if (next == '(' || next == '[' || next == '{') ++others;
    if (next == ')' || next == ']' || next == '}') --others;
    if (others == 0 && next == '<') ++angles;
    if (others == 0 && next == '>' && previous != '-') --angles;
    previous = next;
  } while (!text.empty() && (angles > 0 || others > 0));
}

// What follows the word "operator": its signs, or words such as " new[]" and " unsigned long".
std::string_view take_operator(std::string_view& text) {
  std::size_t length = 2;
  if (text.starts_with(' ') || text.starts_with('"')) {
    length = text.find_first_of("(<");
    if (const std::size_t tag = text.find("[abi:"); tag < length) length = tag;
  } else if (!text.starts_with("()") && !text.starts_with("[]")) {
    length = text.find_first_not_of("+-*/%^&|~!=<>,");
    // In "operator==<int>" the last sign opens the template's arguments.
    if (length > 1 && length < text.size() && text[length - 1] == '<' && text[length] != '(' &&
        text[length] != ' ') {
      --length;
    }
  }
  const std::string_view taken = text.substr(0, length);
  text.remove_prefix(taken.size());
  if (text.starts_with(" <")) text.remove_prefix(1);
  return taken;
}

// gfortran calls a module's variable or procedure __shop_MOD_grid.
std::string with_fortran_module(std::string symbol) {
  constexpr std::string_view mark = "_MOD_";
  const std::size_t place = symbol.find(mark, 3);
  const auto is_capital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  if (symbol.starts_with("__") && place != std::string::npos &&
      std::ranges::count_if(symbol, is_capital) == 3)
    symbol.replace(place, mark.size(), "::").erase(0, 2);
  return symbol;
}

}  // namespace

std::string_view without_copy_suffix(std::string_view symbol) {
  constexpr auto words = std::to_array<std::string_view>(
      {"cold", "part", "constprop", "isra", "lto_priv", "llvm", "localalias", "__uniq"});
  for (std::size_t dot = 0; (dot = symbol.rfind('.')) != std::string_view::npos && dot != 0;) {
    const std::string_view last = symbol.substr(dot + 1);
    const bool is_number = last.find_first_not_of(digits) == std::string_view::npos;
    if (!is_number && std::ranges::count(words, last) == 0) break;
    symbol = symbol.substr(0, dot);
  }
  return symbol;
}

std::string without_signature(std::string_view name) {
  std::string kept;
  for (std::string_view rest = name; !rest.empty();) {
    const bool starts_part = kept.empty() || kept.ends_with("::");
    if (take(rest, "(anonymous namespace)::")) continue;
    if (kept.ends_with(lambda) && take(rest, "::operator()")) continue;
    if (starts_part && rest.starts_with("{lambda")) {
      kept += lambda;
      skip_brackets(rest);
    } else if (starts_part && take(rest, "$_")) {  // clang's name for a lambda
      kept += lambda;
      rest.remove_prefix(std::min(rest.find_first_not_of(digits), rest.size()));
    } else if (starts_part && rest.starts_with("{unnamed type")) {
      kept += "{unnamed}";
      skip_brackets(rest);
    } else if (starts_part && take(rest, "operator")) {
      kept.append("operator").append(take_operator(rest));
    } else if (rest.front() == '(') {
      skip_brackets(rest);
      while (take(rest, " const") || take(rest, " volatile") || take(rest, " &&") ||
             take(rest, " &")) {
      }
    } else if (rest.front() == '<' || rest.front() == '[') {
      skip_brackets(rest);
    } else if (take(rest, " ")) {
      kept.clear();  // that was the return type
    } else {
      kept += rest.front();
      rest.remove_prefix(1);
    }
  }
  return kept.empty() ? std::string(name) : kept;
}

std::string short_name(std::string_view symbol) {
  std::string plain(without_copy_suffix(symbol.substr(0, symbol.find('@', 1))));
  if (auto path = rust_path_of(plain)) return std::move(*path);
  if (!plain.starts_with("_Z")) return with_fortran_module(std::move(plain));
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(plain.c_str(), nullptr, nullptr, nullptr), std::free);
  if (!demangled) return plain;
  std::string_view name = demangled.get();
  name = name.substr(0, name.find(" [clone "));
  // A variable has no parameters, and each instance of a template is a variable of its own.
  if (name.find('(') == std::string_view::npos && name.size() <= longest_variable &&
      !plain.starts_with("_ZT") && !plain.starts_with("_ZG") &&
      name.find("[abi:") == std::string_view::npos) {
    return std::string(name);
  }
  // These are described, as in "vtable for Cart" and "non-virtual thunk to Cart::add()".
  std::size_t described = 0;
  if (plain.starts_with("_ZT") || plain.starts_with("_ZG")) {
    const std::size_t word = std::min(name.find(" for "), name.find(" to "));
    if (word != std::string_view::npos) described = name.find(' ', word + 1) + 1;
  }
  return std::string(name.substr(0, described)) + without_signature(name.substr(described));
}

}  // namespace addrtop
