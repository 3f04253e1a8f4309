#include "filter/operands.h"

#include <algorithm>

#include "model/text.h"

namespace addrtop::filter {
namespace {

using Kind = ValueKind;

constexpr auto fields = std::to_array<FieldSyntax>({
    {"latency", AT_FIELD_LATENCY, Field::latency, Kind::latency},
    {"addr", AT_FIELD_ADDR, Field::addr, Kind::number},
    {"ip", AT_FIELD_IP, Field::ip, Kind::number},
    {"pid", AT_FIELD_PID, Field::pid, Kind::number},
    {"tid", AT_FIELD_TID, Field::tid, Kind::number},
    {"cpu", AT_FIELD_CPU, Field::cpu, Kind::number},
    {"comm", AT_FIELD_COMM, Field::comm, Kind::text},
    {"op", AT_FIELD_OP, Field::op, Kind::word, op_words},
    {"level", AT_FIELD_LEVEL, Field::level, Kind::word, level_words},
    {"snoop", AT_FIELD_SNOOP, Field::snoop, Kind::word, snoop_words},
    {"tlb", AT_FIELD_TLB, Field::tlb, Kind::word, tlb_words},
    {"locked", AT_FIELD_LOCKED, Field::locked, Kind::boolean},
    {"kernel", AT_FIELD_KERNEL, Field::kernel, Kind::boolean},
    {"fault", AT_FIELD_FAULT, Field::fault, Kind::word, fault_words},
    {"pagesize", AT_FIELD_PAGE_SIZE, Field::pagesize, Kind::size},
    {"period", AT_FIELD_PERIOD, Field::period, Kind::number},
    {"mapping", AT_FIELD_NAME, Field::mapping, Kind::text},
    {"object", AT_FIELD_NAME, Field::object, Kind::text},
    {"field", AT_FIELD_NAME, Field::field, Kind::text},
    {"function", AT_FIELD_NAME, Field::function, Kind::text},
    {"srcline", AT_FIELD_NAME, Field::srcline, Kind::text},
    {"caller", AT_FIELD_NAME, Field::caller, Kind::text},
    {"region", AT_FIELD_NAME, Field::region, Kind::text},
    {"recovery", AT_FIELD_NAME, Field::recovery, Kind::word, recovery_words},
    {"time", AT_FIELD_TIME, Field::time, Kind::time},
});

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

std::optional<u64> read_number(const FieldSyntax& syntax, std::string_view text) {
  const std::string normal = normal_form(text);
  switch (syntax.kind) {
    case Kind::size: return parse_size(text);
    case Kind::text: return 0;
    case Kind::boolean:
      if (normal == "1" || normal == "true" || normal == syntax.name) return 1;
      if (normal == "0" || normal == "false") return 0;
      return {};
    case Kind::word:
      for (const Word& word : syntax.words) {
        if (lower_case(word.text) == normal) return word.bits;
      }
      return {};
    default: return parse_integer(text);
  }
}

}  // namespace

const FieldSyntax* find_field(std::string_view name) {
  const auto* found = std::ranges::find(fields, normal_form(name), &FieldSyntax::name);
  return found == fields.end() ? nullptr : found;
}

std::string field_names() {
  std::string names;
  for (const FieldSyntax& syntax : fields) names.append(" ").append(syntax.name);
  return names.substr(1);
}

std::optional<Operand> read_value(const FieldSyntax& syntax, std::string_view text) {
  if (syntax.kind == Kind::latency || syntax.kind == Kind::time) {
    const auto latency = parse_latency(text);
    if (!latency) return {};
    return Operand{.number = latency->value, .is_time = latency->unit == LatencyUnit::ns};
  }
  const auto number = read_number(syntax, text);
  if (!number) return {};
  return Operand{.number = *number};
}

std::string describe_values(const FieldSyntax& syntax) {
  switch (syntax.kind) {
    case Kind::number: return "write a whole number, in decimal or after 0x in hex";
    case Kind::size: return "write a size, such as 4K or 2M";
    case Kind::latency: return "write cycles, such as 200, or a time with ns, us or ms";
    case Kind::time: return "write the time since the start, such as 1.5s, or a timestamp in ns";
    case Kind::boolean: return "write true or false";
    case Kind::text: return "write a name, in quotes if it has spaces or operators";
    case Kind::word: break;
  }
  std::string choices = "choose from:";
  for (const Word& word : syntax.words) choices.append(" ").append(word.text);
  return choices;
}

}  // namespace addrtop::filter
