#include "model/field.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "model/error.h"
#include "model/text.h"

namespace addrtop {
namespace {

// clang-format off
constexpr auto names = std::to_array<std::string_view>({
    "addr", "line", "page", "bucket", "pagesize", "mapping", "object", "field", "ip", "function",
    "srcline", "caller", "region", "pid", "tid", "comm", "thread", "cgroup", "cpu", "node", "op",
    "level", "fault", "recovery", "time",
    "latency", "period", "width", "data_src", "snoop", "tlb", "locked", "kernel", "event",
    "phys_addr", "instruction_latency", "issue_latency", "translation_latency", "transaction",
    "registers", "branches", "callchain"});
// clang-format on
static_assert(names.size() == static_cast<std::size_t>(Field::callchain) + 1);

Fields parse_list(std::string_view list, std::span<const std::string_view> choices,
                  std::string_view noun) {
  const std::string fix = fmt::format("choose from: {}", fmt::join(choices, " "));
  Fields fields;
  for (const std::string_view item : split_list(list)) {
    const std::string name = lower_case(item);
    const auto found = std::ranges::find(choices, name);
    if (found == choices.end()) throw usage_error(fmt::format("unknown {} '{}'", noun, item), fix);
    const auto field = static_cast<Field>(found - choices.begin());
    if (!contains(fields, field)) fields.push_back(field);
  }
  if (fields.empty()) throw usage_error(fmt::format("the list of {}s is empty", noun), fix);
  return fields;
}

}  // namespace

std::string_view name_of(Field field) { return names.at(static_cast<std::size_t>(field)); }

std::string join_names(std::span<const Field> fields) {
  std::string joined;
  for (const Field field : fields) {
    if (!joined.empty()) joined += ',';
    joined += name_of(field);
  }
  return joined;
}

Fields parse_keys(std::string_view list) {
  return parse_list(list, std::span(names).first(static_cast<std::size_t>(Field::latency)), "key");
}

Fields parse_columns(std::string_view list) { return parse_list(list, names, "field"); }

bool contains(std::span<const Field> fields, Field field) {
  return std::ranges::find(fields, field) != fields.end();
}

bool is_address(Field field) {
  return contains(std::array{Field::addr, Field::line, Field::page, Field::bucket, Field::ip},
                  field);
}

bool is_named(Field field) {
  return changes_unseen(field) || field == Field::comm || field == Field::thread;
}

bool changes_unseen(Field field) {
  return names_data(field) || names_code(field) || field == Field::region;
}

bool names_data(Field field) {
  return field == Field::mapping || field == Field::object || field == Field::field;
}

bool names_code(Field field) {
  return field == Field::function || field == Field::srcline || field == Field::caller;
}

}  // namespace addrtop
