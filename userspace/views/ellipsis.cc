#include "views/ellipsis.h"

#include "model/text.h"

namespace addrtop {
namespace {

// Empties each outermost pair. Brackets that do not pair up, as in operator<, leave it as it is.
std::string without_insides(std::string_view name, char opening, char closing) {
  std::string rest;
  std::size_t depth = 0;
  for (const char letter : name) {
    if (letter == closing && depth != 0) --depth;
    if (depth == 0) rest += letter;
    if (letter == opening) ++depth;
  }
  return depth == 0 ? rest : std::string(name);
}

std::size_t bytes_of_first(std::string_view text, std::size_t code_points) {
  std::size_t bytes = 0;
  for (; code_points != 0; --code_points) bytes += first_code_point(text.substr(bytes)).length;
  return bytes;
}

}  // namespace

std::string shorten_name(std::string_view name, std::size_t width) {
  std::string text(name);
  const auto fits = [&] { return count_code_points(text) <= width; };
  if (!fits() && text.starts_with('/')) text = file_name_of(name);
  if (!fits()) text = without_insides(text, '<', '>');
  // An allocation site has its file and line in parentheses.
  if (!fits() && !text.starts_with("heap:")) text = without_insides(text, '(', ')');
  if (fits()) return text;
  const std::string_view gap = "...";
  const std::size_t head = (width - gap.size()) / 3;
  const std::size_t tail = width - gap.size() - head;
  return text.substr(0, bytes_of_first(text, head)).append(gap) +
         text.substr(bytes_of_first(text, count_code_points(text) - tail));
}

}  // namespace addrtop
