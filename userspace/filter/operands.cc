#include <algorithm>

#include "filter/expression.h"
#include "model/text.h"

namespace addrtop::filter {
namespace {

// perf's names for fields and values, and other common ones, in normal form.
constexpr auto synonyms = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"weight", "latency"},
    {"weight1", "latency"},
    {"mem-op", "op"},
    {"mem-lvl", "level"},
    {"mem-snoop", "snoop"},
    {"mem-dtlb", "tlb"},
    {"mem-lock", "locked"},
    {"data-pgsz", "pagesize"},
    {"pfetch", "prefetch"},
    {"any-cache", "cache"},
    {"any-hit", "hit"},
    {"any-miss", "miss"},
    {"dram", "ram"},
    {"cow", "copy-on-write"},
    {"read", "load"},
    {"write", "store"},
});

std::string normal_form(std::string_view word) {
  std::string normal = lower_case(word);
  std::ranges::replace(normal, '_', '-');
  for (const auto& [synonym, meaning] : synonyms) {
    if (normal == synonym) return std::string(meaning);
  }
  return normal;
}

std::optional<u64> read_number(const FieldInfo& field, std::string_view text) {
  const std::string normal = normal_form(text);
  switch (field.shape) {
    case Shape::size: return parse_size(text);
    case Shape::name: return 0;
    case Shape::boolean:
      if (normal == "1" || normal == "true" || normal == field.name) return 1;
      if (normal == "0" || normal == "false") return 0;
      return {};
    case Shape::word:
      for (const Word& word : field.words) {
        if (lower_case(word.text) == normal) return word.bits;
      }
      return {};
    default: return parse_integer(text);
  }
}

}  // namespace

const FieldInfo* find_field(std::string_view name) {
  const auto found = std::ranges::find(all_fields, normal_form(name), &FieldInfo::name);
  return found != all_fields.end() && found->filter ? &*found : nullptr;
}

std::string field_names() {
  std::string names;
  for (const FieldInfo& field : all_fields) {
    if (field.filter) names.append(" ").append(field.name);
  }
  return names.substr(1);
}

std::optional<Operand> read_value(const FieldInfo& field, std::string_view text) {
  if (field.shape == Shape::latency || field.shape == Shape::time) {
    const auto latency = parse_latency(text);
    if (!latency) return {};
    return Operand{.number = latency->value, .is_time = latency->unit == LatencyUnit::ns};
  }
  const auto number = read_number(field, text);
  if (!number) return {};
  return Operand{.number = *number};
}

std::string describe_values(const FieldInfo& field) {
  switch (field.shape) {
    case Shape::size: return "write a size, such as 4K or 2M";
    case Shape::latency: return "write cycles, such as 200, or a time with ns, us or ms";
    case Shape::time: return "write the time since the start, such as 1.5s, or a timestamp in ns";
    case Shape::boolean: return "write true or false";
    case Shape::name: return "write a name, in quotes if it has spaces or operators";
    case Shape::word: break;
    default: return "write a whole number, in decimal or after 0x in hex";
  }
  std::string choices = "choose from:";
  for (const Word& word : field.words) choices.append(" ").append(word.text);
  return choices;
}

}  // namespace addrtop::filter
