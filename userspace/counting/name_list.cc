#include "counting/name_list.h"

#include <fmt/format.h>

#include "counting/coded_error.h"
#include "model/text.h"

namespace addrtop::counting {
namespace {

CodedError malformed_list(std::string_view list, std::string_view why) {
  return {Reason::unknown_event, fmt::format("the list of events '{}' {}", list, why),
          "write it as page-faults,{cycles,instructions}:u"};
}

// Commas and spaces part the items, except between braces and between a PMU's slashes.
std::vector<std::string_view> split_items(std::string_view list) {
  std::vector<std::string_view> items;
  char closer = 0;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    const char letter = i < list.size() ? list[i] : ',';
    if (closer != 0) {
      if (letter == closer) closer = 0;
    } else if (letter == '{') {
      closer = '}';
    } else if (letter == '/' && !list.substr(start).starts_with("mem:")) {
      closer = '/';
    } else if (letter == ',' || letter == ' ') {
      if (i > start) items.push_back(list.substr(start, i - start));
      start = i + 1;
    }
  }
  if (closer != 0) throw malformed_list(list, fmt::format("lacks its last {}", closer));
  if (items.empty()) throw malformed_list(list, "is empty");
  return items;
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
    if (item.rfind('{') != 0) throw malformed_list(list, "has a group inside a group");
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
