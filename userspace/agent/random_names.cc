#include "agent/random_names.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

namespace addrtop::agent {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_hex_digit(char letter) { return std::isxdigit(static_cast<unsigned char>(letter)) != 0; }
bool is_in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

bool has_form(std::string_view text, const char* pattern) {
  return ::fnmatch(pattern, std::string(text).c_str(), FNM_EXTMATCH) == 0;
}

std::size_t run_of(std::string_view text, bool (*belongs)(char)) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, belongs) - text.begin());
}

constexpr std::string_view uuid_form = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

bool starts_with_uuid(std::string_view text) {
  return std::ranges::equal(
      text.substr(0, uuid_form.size()), uuid_form, [](char letter, char form) {
        return form == 'x' ? is_hex_digit(letter) : letter == '-' || letter == '_';
      });
}

// Whether a few letters are such as people write: "buffer", "myPool", "SHARED" or "sha256".
bool looks_written(std::string_view letters) {
  return std::ranges::all_of(letters, is_lower) ||
         has_form(letters, "@(*([a-z])*([A-Z][a-z]+([a-z]))|+([A-Z]))*([0-9])");
}

// `word` is a whole run of letters and digits.
std::string folded_word(std::string_view word, bool is_first, bool is_scratch) {
  constexpr std::size_t least_hex = 8;
  constexpr std::size_t suffix = 6;  // of mkstemp
  if (word.size() >= least_hex && std::ranges::all_of(word, is_hex_digit) &&
      std::ranges::any_of(word, is_digit))
    return "*";
  if (is_scratch && word.size() >= suffix && !looks_written(word.substr(word.size() - suffix))) {
    const std::string_view stem = word.substr(0, word.size() - suffix);
    if (stem.empty() ? !is_first : stem.size() > 1 && std::ranges::all_of(stem, is_lower))
      return std::string(stem) + '*';
  }
  const std::size_t least_digits = is_scratch ? 4 : 6;
  std::string folded;
  while (!word.empty()) {
    const std::size_t digits = run_of(word, is_digit);
    const bool is_long = digits >= least_digits;
    folded += is_long ? '*' : word[0];
    word.remove_prefix(is_long ? digits : 1);
  }
  return folded;
}

}  // namespace

bool is_scratch_path(std::string_view path) {
  return std::ranges::any_of(
      std::array{"/tmp/", "/var/tmp/", "/run/", "/dev/shm/", "/dev/hugepages/", "/memfd:"},
      [path](std::string_view start) { return path.starts_with(start); });
}

std::string without_random_parts(std::string_view name, bool is_scratch) {
  // The names of mktemp(1) and of Python's tempfile.
  if (is_scratch && ((name.size() == 14 && has_form(name, "tmp.+([[:alnum:]])")) ||
                     (name.size() == 11 && has_form(name, "tmp+([a-z0-9_])"))))
    return name[3] == '.' ? "tmp.*" : "tmp*";
  // An installed library may have a date for its version, before the .so or after it.
  if (!is_scratch && has_form(name, "*.so?(.*)")) return std::string(name);
  std::string folded;
  for (bool is_first = true; !name.empty() && !name.starts_with(".so.");) {
    std::size_t length = run_of(name, is_in_word);
    if (starts_with_uuid(name)) {
      length = uuid_form.size();
      folded += '*';
    } else if (length == 0) {
      folded += name[length++];
    } else {
      folded += folded_word(name.substr(0, length), std::exchange(is_first, false), is_scratch);
    }
    name.remove_prefix(length);
  }
  return folded.append(name);
}

}  // namespace addrtop::agent
