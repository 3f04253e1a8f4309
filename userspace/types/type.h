#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "binary/dwarf_entries.h"

namespace addrtop::types {

using i64 = std::int64_t;
using dwarf::Language;

constexpr u64 pointer_size = 8;
// The end of a member that takes all that follows it, as a flexible array does.
constexpr u64 open_end = ~u64{0};

constexpr u64 round_up(u64 size, u64 alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

// How far a pointer may be moved, and still lead to its type.
enum class Extent : u8 { single, unknown, array };

struct Type;

struct Member {
  enum class Kind : u8 {
    named,
    bit_field,
    base,       // a base class, or in Go an embedded struct
    anonymous,  // a struct or union without a name
    elements,   // the array inside a std::array
    internal,   // of the standard library, so that a path ends before it
    key,        // of a map's node
    tag,        // tells the variant of a Rust enum
  };

  Kind kind;
  std::string_view name;
  u64 start;
  u64 end;
  const Type* type;

  // A bit field is reached through a whole word, which may start in one of its neighbours.
  [[nodiscard]] bool is_reached(u64 offset, u32 width) const {
    return offset < end && offset + (kind == Kind::bit_field ? std::max(width, 1U) : 1) > start;
  }
};

// A base class whose distance is in the virtual table, at `slot`.
struct VirtualBase {
  i64 slot;
  const Type* type;
};

// As much of a type as it takes to name its bytes, and to follow its pointers.
struct Type {
  enum class Kind : u8 { opaque, integer, real, pointer, function, vtable, array, record };

  Kind kind = Kind::opaque;
  u64 size = 0;  // 0 is unknown
  u64 alignment = 1;
  std::string_view own_name{};     // without its scopes
  std::string_view target_name{};  // of a pointer that has no name itself
  std::string_view scope_name{};   // of the namespace or class around a record
  Language language = Language::other;
  bool is_library = false;          // so its members are no business of the user's
  bool is_node = false;             // made up for a container, with members in the user's words
  Extent extent = Extent::unknown;  // of a pointer
  bool is_slice = false;            // its pointer leads into an array
  Dwarf_Die entry{};                // empty for a type that we made up
  std::vector<Member> members{};
  std::vector<VirtualBase> virtual_bases{};
  // An array's element, a virtual table's class, or what a pointer without an entry leads to.
  const Type* element = nullptr;
  const Type* below = nullptr;  // the elements that lie at negative offsets, as in Rust's HashMap

  [[nodiscard]] bool is(Kind wanted) const { return kind == wanted; }
  [[nodiscard]] bool has_parts() const { return is(Kind::record) || is(Kind::array); }
  [[nodiscard]] bool is_byte() const { return is(Kind::integer) && size == 1; }
  // Whether it takes all that follows it.
  [[nodiscard]] bool is_open() const {
    return is(Kind::array) ? size == 0 : !members.empty() && members.back().end == open_end;
  }
  [[nodiscard]] const Member* member(std::string_view name) const {
    const auto found = std::ranges::find(members, name, &Member::name);
    return found != members.end() ? &*found : nullptr;
  }
  [[nodiscard]] bool is_users_record() const { return is(Kind::record) && !is_library && !is_node; }
};

// Each unit has its own copy of a type, and a pointer to a constant is a type of its own.
inline bool is_same(const Type& first, const Type& second) {
  if (&first == &second) return true;
  if (first.kind != second.kind || first.size != second.size || first.own_name != second.own_name ||
      first.scope_name != second.scope_name || first.is_node != second.is_node)
    return false;
  if (first.is(Type::Kind::pointer) && first.own_name.empty())
    return !first.target_name.empty() && first.target_name == second.target_name;
  if (first.members.empty() || second.members.empty())
    return !first.own_name.empty() && first.members.size() == second.members.size();
  return first.members.size() == second.members.size() &&
         first.members[0].name == second.members[0].name;
}

}  // namespace addrtop::types
