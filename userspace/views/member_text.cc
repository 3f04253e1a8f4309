#include "views/member_text.h"

#include <fmt/format.h>

#include "model/text.h"

namespace addrtop {
namespace {

// The scopes of an instance, as in "Pool<Order>::Slot", stay.
std::string without_namespaces(std::string_view member) {
  std::string rest;
  for (std::size_t end = 0; (end = member.find("::")) != std::string_view::npos;) {
    const std::string_view before = member.substr(0, end);
    const std::size_t start = before.find_last_of(" <>(){},|*&[") + 1;
    rest += member.substr(0, start == end ? end + 2 : start);
    member.remove_prefix(end + 2);
  }
  return rest += member;
}

}  // namespace

std::string with_member(std::string_view object, std::string_view member, std::size_t width) {
  if (member.empty()) return std::string(object);
  // An offset alone would not say what it is of.
  const bool is_offset = member.starts_with('+') || member.starts_with('-');
  const bool is_unknown = object == "-" || object == no_address_text;
  if (!object.empty() && (is_offset || !is_unknown)) {
    std::string both = fmt::format("{} {}", object, member);
    if (is_offset || count_code_points(both) <= width) return both;
  }
  return count_code_points(member) <= width ? std::string(member) : without_namespaces(member);
}

}  // namespace addrtop
