#include "filter/lexer.h"

#include <fmt/format.h>

#include <array>
#include <span>

#include "model/text.h"

namespace addrtop::filter {
namespace {

using Spelling = std::pair<std::string_view, std::string_view>;

// Longer ones first.
constexpr auto symbols = std::to_array<Spelling>({{"==", "=="},
                                                  {"!=", "!="},
                                                  {"<=", "<="},
                                                  {">=", ">="},
                                                  {"&&", "&&"},
                                                  {"||", "||"},
                                                  {"..", ".."},
                                                  {"<", "<"},
                                                  {">", ">"},
                                                  {"!", "!"},
                                                  {"(", "("},
                                                  {")", ")"},
                                                  {",", ","},
                                                  {"=", "=="},
                                                  {"&", "&"},
                                                  {"|", "|"}});

constexpr auto symbol_words = std::to_array<Spelling>({{"and", "&&"}, {"or", "||"}, {"not", "!"}});

// Text pasted from a document brings typographic quotes, no-break spaces and byte-order marks.
constexpr auto quotes =
    std::to_array<Spelling>({{"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}});
constexpr auto spaces = std::to_array<Spelling>(
    {{" ", ""}, {"\t", ""}, {"\r", ""}, {"\n", ""}, {"\u00a0", ""}, {"\ufeff", ""}});

const Spelling* starting(std::string_view text, std::span<const Spelling> spellings) {
  for (const Spelling& spelling : spellings) {
    if (text.starts_with(spelling.first)) return &spelling;
  }
  return nullptr;
}

std::size_t word_length(std::string_view text) {
  std::size_t length = 1;
  for (; length < text.size(); ++length) {
    const std::string_view rest = text.substr(length);
    if (starting(rest, symbols) || starting(rest, spaces) || starting(rest, quotes)) break;
  }
  return length;
}

Token word_token(std::string_view word, std::size_t offset) {
  for (const auto& [spelling, symbol] : symbol_words) {
    if (lower_case(word) == spelling) return {Token::Kind::symbol, std::string(symbol), offset};
  }
  return {Token::Kind::word, std::string(word), offset};
}

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  for (std::size_t offset = 0; offset < source.size();) {
    const std::string_view rest = source.substr(offset);
    if (const Spelling* space = starting(rest, spaces)) {
      offset += space->first.size();
    } else if (const Spelling* symbol = starting(rest, symbols)) {
      tokens.push_back({Token::Kind::symbol, std::string(symbol->second), offset});
      offset += symbol->first.size();
    } else if (const Spelling* quote = starting(rest, quotes)) {
      const std::string_view inside = rest.substr(quote->first.size());
      const std::size_t length = inside.find(quote->second);
      if (length == std::string_view::npos) {
        throw error_at(source, offset, "this quote is never closed",
                       fmt::format("end the text with {}", quote->second));
      }
      tokens.push_back({Token::Kind::quoted, std::string(inside.substr(0, length)), offset});
      offset += quote->first.size() + length + quote->second.size();
    } else {
      const std::size_t length = word_length(rest);
      tokens.push_back(word_token(rest.substr(0, length), offset));
      offset += length;
    }
  }
  tokens.push_back({Token::Kind::end, {}, source.size()});
  return tokens;
}

Error error_at(std::string_view source, std::size_t offset, const std::string& cause,
               std::string fix) {
  constexpr std::size_t context = 100;
  const std::size_t first = offset > context ? offset - context : 0;
  const std::size_t indent = count_code_points(printable(source.substr(first, offset - first)));
  const std::size_t column = count_code_points(source.substr(0, offset)) + 1;
  return usage_error(fmt::format("filter, column {}: {}", column, cause), std::move(fix))
      .with_excerpt(fmt::format("  {}\n  {:{}}^\n", printable(source.substr(first, 2 * context)),
                                "", indent));
}

}  // namespace addrtop::filter
