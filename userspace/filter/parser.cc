#include <fmt/format.h>

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "filter/expression.h"
#include "model/error.h"
#include "model/text.h"

namespace addrtop::filter {
namespace {

struct Token {
  enum class Kind { word, quoted, symbol, end };

  Kind kind;
  std::string text;
  std::size_t offset;

  [[nodiscard]] bool is(std::string_view symbol) const {
    return kind == Kind::symbol && text == symbol;
  }
};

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

// The last token is Kind::end. `and`, `or`, `not` and `=` come back as their symbols.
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

constexpr int max_depth = 200;
constexpr std::size_t longest_filter = std::size_t{128} << 10;

std::optional<Relation> relation_of(const Token& token) {
  if (token.is("==")) return Relation::equal;
  if (token.is("!=")) return Relation::not_equal;
  if (token.is("<")) return Relation::less;
  if (token.is("<=")) return Relation::at_most;
  if (token.is(">")) return Relation::greater;
  if (token.is(">=")) return Relation::at_least;
  if (token.kind == Token::Kind::word && lower_case(token.text) == "in") return Relation::within;
  return {};
}

// Each level is one bit, and nearer levels have lower ones, so an order is a set of bits.
u64 levels_matching(const Comparison& comparison) {
  const u64 below_first = comparison.first.number - 1;
  switch (comparison.relation) {
    case Relation::less: return below_first;
    case Relation::at_most: return below_first | comparison.first.number;
    case Relation::greater: return ~(below_first | comparison.first.number);
    case Relation::at_least: return ~below_first;
    default: return ~below_first & (comparison.second.number - 1);
  }
}

class Parser {
 public:
  explicit Parser(std::string_view source) : source_(source), tokens_(tokenize(source)) {}

  Expression parse_whole() {
    Expression expression = parse_joined(0);
    if (peek().is(")")) fail("this ) closes nothing", "remove it, or add a ( before it");
    if (peek().kind != Token::Kind::end) fail_expecting("&& or ||", "join terms with && or ||");
    return expression;
  }

 private:
  // From the loosest: perf's comma means "and", yet binds less than ||.
  static constexpr std::array<std::string_view, 3> joiners{",", "||", "&&"};

  Expression parse_joined(std::size_t level) {
    if (level == joiners.size()) return parse_unary();
    const std::string_view joiner = joiners.at(level);
    Expression joined{.kind = joiner == "||" ? Expression::Kind::any_of : Expression::Kind::all_of};
    do {
      joined.operands.push_back(parse_joined(level + 1));
    } while (accept(joiner));
    return joined.operands.size() == 1 ? std::move(joined.operands[0]) : std::move(joined);
  }

  Expression parse_unary() {
    if (++depth_ > max_depth) {
      fail(fmt::format("nested more than {} deep", max_depth), "remove needless ( and !");
    }
    Expression expression;
    if (accept("!")) {
      expression.kind = Expression::Kind::negation;
      expression.operands.push_back(parse_unary());
    } else if (accept("(")) {
      expression = parse_joined(0);
      if (!accept(")")) fail_expecting(")", "close every ( with a )");
    } else {
      expression.comparison = parse_comparison();
    }
    --depth_;
    return expression;
  }

  const FieldInfo& parse_field() {
    const std::string fields = "the fields are: " + field_names();
    if (peek().kind != Token::Kind::word) fail_expecting("a field", fields);
    const FieldInfo* info = find_field(peek().text);
    if (info == nullptr) fail(fmt::format("unknown field '{}'", peek().text), fields);
    if (++terms_ > AT_MAX_TERMS) {
      fail(fmt::format("more than {} comparisons", int{AT_MAX_TERMS}),
           "merge neighbouring values with 'in A..B'");
    }
    ++next_;
    return *info;
  }

  Comparison parse_comparison() {
    const FieldInfo& info = parse_field();
    Comparison comparison{.field = info.filter.value(), .column = info.field};
    if (info.shape == Shape::word) comparison.test = AT_TEST_BITS;
    if (comparison.field == AT_FIELD_COMM) comparison.test = AT_TEST_COMM;
    if (comparison.field >= AT_FIELD_TIME) comparison.test = AT_TEST_GIVEN;

    const auto relation = relation_of(peek());
    if (!relation && info.shape == Shape::boolean) {
      comparison.first.number = 1;
      return comparison;
    }
    if (!relation) fail_expecting("a comparison", "use == != < <= > >= or 'in A..B'");
    comparison.relation = *relation;
    const bool orders = relation != Relation::equal && relation != Relation::not_equal;
    const bool is_level = comparison.field == AT_FIELD_LEVEL;
    if (orders && !is_level && (info.shape == Shape::word || info.shape == Shape::name)) {
      fail(fmt::format("the values of {} have no order", info.name), "use == or !=");
    }
    ++next_;

    comparison.first = parse_value(info);
    if (relation == Relation::within) {
      if (!accept("..")) fail_expecting("..", "write a range as A..B, which excludes B");
      comparison.second = parse_value(info);
    }
    if (orders && is_level) {
      comparison.first.number = levels_matching(comparison);
      comparison.relation = Relation::equal;
    }
    return comparison;
  }

  Operand parse_value(const FieldInfo& info) {
    const Token& token = peek();
    if (token.kind != Token::Kind::word && token.kind != Token::Kind::quoted) {
      fail_expecting("a value", describe_values(info));
    }
    auto operand = read_value(info, token.text);
    if (!operand) {
      fail(fmt::format("'{}' is no value of {}", token.text, info.name), describe_values(info));
    }
    ++next_;
    // A unit may stand apart, as in "10 us".
    if (info.shape != Shape::name && peek().kind == Token::Kind::word) {
      if (auto with_unit = read_value(info, token.text + " " + peek().text)) {
        operand = std::move(with_unit);
        ++next_;
      }
    }
    operand->text = token.text;
    operand->offset = token.offset;
    return *operand;
  }

  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }

  bool accept(std::string_view symbol) {
    if (!peek().is(symbol)) return false;
    ++next_;
    return true;
  }

  [[noreturn]] void fail(const std::string& cause, std::string fix) const {
    throw error_at(source_, peek().offset, cause, std::move(fix));
  }

  [[noreturn]] void fail_expecting(std::string_view what, std::string fix) const {
    fail(peek().kind == Token::Kind::end
             ? fmt::format("expected {}, but the filter ends here", what)
             : fmt::format("expected {}, found '{}'", what, peek().text),
         std::move(fix));
  }

  std::string_view source_;
  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
  int terms_ = 0;
};

}  // namespace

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

Expression parse(std::string_view source) {
  if (source.size() > longest_filter) {
    throw usage_error(fmt::format("the filter is longer than {}", format_size(longest_filter)),
                      "shorten it, or check that it is the text that you meant");
  }
  return Parser(source).parse_whole();
}

}  // namespace addrtop::filter
