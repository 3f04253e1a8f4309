#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/error.h"

namespace addrtop::filter {

struct Token {
  enum class Kind { word, quoted, symbol, end };

  Kind kind;
  std::string text;
  std::size_t offset;

  [[nodiscard]] bool is(std::string_view symbol) const {
    return kind == Kind::symbol && text == symbol;
  }
};

// The last token is Kind::end. `and`, `or`, `not` and `=` come back as their symbols.
std::vector<Token> tokenize(std::string_view source);

// A usage error that names the column of `offset` and points at it.
Error error_at(std::string_view source, std::size_t offset, const std::string& cause,
               std::string fix);

}  // namespace addrtop::filter
