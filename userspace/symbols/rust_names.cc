#include "symbols/rust_names.h"

// libiberty would declare basename() in another way than the C library does.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <cctype>

namespace addrtop {
namespace {

// Back references let a short symbol stand for a name of any length.
constexpr std::size_t longest_path = 1 << 14;

// A '<' after a name or its "::" opens generic arguments, unless it is that of "<impl Type>". Any
// other is around a type, as in "<Cart as Debug>::fmt".
std::string without_arguments(std::string_view path) {
  std::string kept;
  int depth = 0;
  for (std::size_t at = 0; at < path.size(); ++at) {
    const char previous = at != 0 ? path[at - 1] : ' ';
    const bool follows_name = std::isalnum(static_cast<unsigned char>(previous)) != 0 ||
                              previous == '_' || previous == ':';
    if (path[at] == '<' &&
        (depth != 0 || (follows_name && !path.substr(at).starts_with("<impl ")))) {
      if (depth++ == 0 && kept.ends_with("::")) kept.resize(kept.size() - 2);
    } else if (depth == 0) {
      kept += path[at];
    } else if (path[at] == '>' && previous != '-') {
      --depth;
    }
  }
  return kept;
}

// The older mangling writes "{{closure}}", and the newer "{closure#0}".
std::string with_plain_closures(std::string_view path) {
  std::string kept;
  bool is_in_number = false;
  for (const char next : path) {
    is_in_number = next == '#' || (is_in_number && next != '}');
    const bool is_doubled = (next == '{' || next == '}') && kept.ends_with(next);
    if (!is_in_number && !is_doubled) kept += next;
  }
  return kept;
}

}  // namespace

std::optional<std::string> rust_path_of(const std::string& symbol) {
  std::string whole;
  const auto append = [](const char* text, std::size_t size, void* target) {
    auto& path = *static_cast<std::string*>(target);
    if (path.size() < longest_path) path.append(text, size);
  };
  if (rust_demangle_callback(symbol.c_str(), DMGL_NO_OPTS, append, &whole) == 0) return {};

  std::string path = with_plain_closures(without_arguments(whole));
  // The newer mangling has brackets around the type of every method, as in "<shop::Cart>::add".
  const std::size_t end = path.find_first_of("<> &*[(", 1);
  if (path.starts_with('<') && end != std::string::npos && path[end] == '>')
    path.erase(end, 1).erase(0, 1);
  return path;
}

}  // namespace addrtop
