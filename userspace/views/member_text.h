#pragma once

#include <string>
#include <string_view>

// How tables show a member beside an object that is only a mapping, or is unknown.
namespace addrtop {

// What tables show for an object that the sample lacks.
constexpr std::string_view no_address_text = "(no address)";

// Such as "[heap] shop::Order.price"; either part may be empty. To come near `width` code points,
// the object goes first, and then the member's namespaces.
std::string with_member(std::string_view object, std::string_view member,
                        std::size_t width = std::string::npos);

// A member with this much of a row stands for it. Otherwise a table lists the row's members below
// it: so many at most, each with this share of the total.
constexpr double dominant_member_share = 0.9;
constexpr std::size_t most_listed_members = 4;
constexpr double least_listed_share = 0.01;
// A member with less of its row than this would mislead as the row's only name.
constexpr double least_leading_share = 0.3;

}  // namespace addrtop
