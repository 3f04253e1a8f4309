#include "counting/name_list.h"

#include <fmt/format.h>

#include "counting/resolver.h"
#include "events/event_list.h"
#include "model/text.h"

namespace addrtop::counting {
namespace {

Error malformed_list(std::string_view list, std::string_view why) {
  return with_reason(usage_error(fmt::format("the list of events '{}' {}", list, why),
                                 "write it as page-faults,{cycles,instructions}:u"));
}

std::vector<std::string_view> split_items(std::string_view list) {
  auto [items, missing, has_nested_group] = split_event_list(list);
  if (has_nested_group) throw malformed_list(list, "has a group inside a group");
  if (missing != 0) throw malformed_list(list, fmt::format("lacks its last {}", missing));
  if (items.empty()) throw malformed_list(list, "is empty");
  return std::move(items);
}

}  // namespace

std::vector<std::vector<std::string>> split_into_groups(std::string_view list) {
  std::vector<std::vector<std::string>> groups;
  for (const std::string_view item : split_items(trim(list))) {
    std::vector<std::string>& names = groups.emplace_back();
    if (!item.starts_with('{')) {
      names.emplace_back(item);
      continue;
    }
    const std::size_t end = item.find('}');
    const std::string_view modifiers = item.substr(end + 1);
    if (item.rfind('{') != 0) throw malformed_list(list, "lacks a comma between its groups");
    if (!modifiers.empty() && !modifiers.starts_with(':')) {
      throw malformed_list(list, "lacks a comma or a colon after its }");
    }
    for (const std::string_view name : split_items(item.substr(1, end - 1))) {
      names.push_back(fmt::format("{}{}", name, modifiers));
    }
  }
  return groups;
}

}  // namespace addrtop::counting
